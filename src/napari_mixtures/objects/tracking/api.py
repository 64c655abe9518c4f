"""`track`: link the objects of a time-lapse."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...data import checks
from ...data.decision import Decision
from ...data.progress import Progress, part
from ..result import Objects
from .corrections import LinkCorrection, apply_corrections
from .drift import without_drift
from .linking import add_divisions, estimate_max_distance, link, number_tracks
from .positions import Positions
from .result import Tracks, speed_column, step_lengths


@dataclass(frozen=True)
class TrackOptions:
    """How objects are linked, with the defaults of every interface. `track` describes each."""

    max_distance: float | None = None
    max_gap: int = 2
    divisions: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_gap", checks.whole_number("max_gap", self.max_gap, 0))
        if self.max_distance is not None:
            distance = checks.number("max_distance", self.max_distance, 0, np.inf)
            if not 0 < distance < np.inf:
                raise ValueError(f"max_distance={self.max_distance!r} must be a length above 0.")
            object.__setattr__(self, "max_distance", distance)


def track(
    objects: Objects,
    *,
    max_distance: float | None = TrackOptions.max_distance,
    max_gap: int = TrackOptions.max_gap,
    divisions: bool = TrackOptions.divisions,
    links: Sequence[Mapping[str, Any]] = (),
    progress: Progress | None = None,
) -> Tracks:
    """Link objects over the frames of a time-lapse, across short gaps and through divisions.

    Only the objects' table is linked, so the scan may be larger than memory. docs/tracks.md lists
    the columns, and describes the method.

    Parameters
    ----------
    objects : Objects
        From `find_objects` or `find_cells`, on an image with a t axis. IDs may repeat.
    max_distance : float, optional
        The furthest that an object moves between two sightings, in the scan's unit, apart from any
        shift of all objects. By default it is the greater of 1.5 diameters and 4 median steps.
    max_gap : int, default 2
        The most frames in a row that an object may be missing from.
    divisions : bool, default True
        Whether an object may divide. Its track then ends, and is the parent of two new ones.
    links : sequence of dict, optional
        Corrections, applied in turn. Each has an "action" and "points", which are indices along
        the labels' axes. "cut" starts a new track at the object on its one point. "join" makes the
        later of two objects the only successor of the earlier, and "divide" a further one.
    progress : callable, optional
        Called with the share done.

    Returns
    -------
    Tracks

    References
    ----------
    .. [1] K. Jaqaman et al., "Robust single-particle tracking in live-cell time-lapse sequences",
           Nature Methods 5, 695-702, 2008.
    .. [2] Y. T. Fukai and K. Kawaguchi, "LapTrack: linear assignment particle tracking with
           tunable metrics", Bioinformatics 39, btac799, 2023.

    Examples
    --------
    >>> import napari_mixtures as nm
    >>> film = np.zeros((3, 20, 20), bool)
    >>> for frame in range(3):
    ...     film[frame, 5:10, 2 * frame : 2 * frame + 5] = True
    >>> track(nm.find_objects(film, axes="tyx")).summary["speed_per_frame"].tolist()
    [2.0]
    """
    options = TrackOptions(max_distance, max_gap, divisions)
    if not isinstance(objects, Objects):
        raise TypeError(
            "track needs the result of find_objects or find_cells. For a label image, use "
            "track(find_objects(labels, axes='tyx'))."
        )
    if "t" not in objects.scan.axes:
        raise ValueError(
            f"Tracks need a time-lapse, but this image's axes are {objects.scan.axes!r}. If it has "
            "frames, name their axis t."
        )
    corrections = [LinkCorrection.from_json(document, objects.scan) for document in links]
    positions = Positions.of(objects.table, objects.scan)
    steadied = without_drift(positions)

    reach = options.max_distance or estimate_max_distance(steadied)
    evidence = f"Objects are linked over at most {reach:.3g} {positions.unit or 'pixels'}."
    decisions = {"max_distance": Decision(reach, evidence, "max_distance")}
    if drift := float(np.linalg.norm(positions.centres - steadied.centres, axis=1).max(initial=0)):
        evidence = f"All objects shift together, by up to {drift:.3g} {positions.unit or 'pixels'}."
        decisions["drift"] = Decision(drift, f"{evidence} Their speeds include that.", "")
    previous = link(steadied, reach, options.max_gap, part(progress, 0, 1))
    if divisions:
        previous = add_divisions(steadied, previous, reach)
    previous, corrected = apply_corrections(corrections, previous, objects, positions)
    if skipped := len(corrections) - len(corrected):
        evidence = f"Skipped {skipped} of {len(links)} corrections, which lie on no object."
        decisions["links"] = Decision(skipped, evidence, "links")

    track_ids, parent_ids = number_tracks(previous)
    table = objects.table.assign(track_id=track_ids, parent_track_id=parent_ids)
    intervals = table.get("time_s", table["frame"]).groupby(track_ids).diff()
    table[speed_column(table, positions.unit)] = step_lengths(table, positions) / intervals
    settings = asdict(options) | {"links": list(links)}
    return Tracks(replace(objects, table=table), settings, decisions, corrected)
