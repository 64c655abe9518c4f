"""What an analyst has drawn and marked on a pullback, with its calibration, and the JSON file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StringConstraints

from ...data import checks
from ...model.json_file import JsonFile, plain, validated
from .arcs import Arc
from .calibration import Calibration
from .outlines import area_and_centre, crosses_itself, spline
from .parts import BORDERS, ECHO_CLASSES
from .rays import RAYS

MAX_POINTS = 2**14
"""In one contour: more than the pixels round the largest frame."""
Pair = tuple[int | None, int | None]


@dataclass(frozen=True, eq=False)
class Contours(Mapping):
    """Drawn borders, arcs and strokes, marked frames and the calibration, for `trace_vessel`.

    It is a mapping from "lumen" and "vessel" to the points by frame, and is never changed in place.

    Attributes
    ----------
    lumen, vessel : dict of int to ndarray of shape (points, 2)
        The rows and columns that each border runs through.
    shape : (int, int, int) or None
        The frames, rows and columns of the pullback that they were drawn on.
    lesion : (int or None, int or None)
        Its first and last frame, or None for an end that is not marked.
    references : (int or None, int or None)
        The distal and the proximal reference frame, likewise.
    arcs : dict of int to tuple of Arc
        The shadows in some frames, in place of those that are found there. Empty means none.
    excluded : tuple of int
        The frames that a report leaves out.
    calibration : Calibration
        The pixel size, frame rate and speed that they were measured with.
    strokes : dict of int to ndarray of shape (runs, 4)
        The examples that retrain the plaque's classes, as `Vessel.retrained` stores them: the row,
        first column, length and label of each horizontal run of painted pixels.
    beats : tuple of int
        The only frames that a report counts, such as those from `gate`. Empty means all.

    Examples
    --------
    >>> drawn = Contours.of({"lumen": {3: [(10, 20), (20, 30), (30, 20), (20, 10)]}})
    >>> Contours.from_json(drawn.to_json())["lumen"][3].shape
    (4, 2)
    """

    lumen: Mapping[int, np.ndarray] = field(default_factory=dict)
    vessel: Mapping[int, np.ndarray] = field(default_factory=dict)
    shape: tuple[int, int, int] | None = None
    lesion: Pair = (None, None)
    references: Pair = (None, None)
    arcs: Mapping[int, tuple[Arc, ...]] = field(default_factory=dict)
    excluded: tuple[int, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    strokes: Mapping[int, np.ndarray] = field(default_factory=dict)
    beats: tuple[int, ...] = ()

    @classmethod
    def of(cls, given: Any) -> Self:
        """From `{"lumen": {frame: points}, "vessel": ...}`, checked and copied."""
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping) or not all(
            isinstance(v, Mapping) for v in given.values()
        ):
            raise ValueError('contours must be as in {"lumen": {frame: points}, "vessel": ...}.')
        borders: dict[str, Any] = {
            checks.choice("contours", name, BORDERS): dict(
                _checked(name, *pair) for pair in by_frame.items()
            )
            for name, by_frame in given.items()
        }
        return cls(**borders)

    def with_border(self, name: str, frame: int, points: Any) -> Self:
        """A copy with one border drawn anew, or left to the tracer if `points` is None."""
        by_frame = {key: value for key, value in self[name].items() if key != frame}
        by_frame |= {} if points is None else dict([_checked(name, frame, points)])
        changed: dict[str, Any] = {name: by_frame}
        return replace(self, **changed)

    def with_arcs(self, frame: int, arcs: Iterable[Arc] | None) -> Self:
        """A copy with these as all the shadows of one frame, or with None those that are found."""
        frame = checks.whole_number("frame", frame, 0)
        by_frame = {key: value for key, value in self.arcs.items() if key != frame}
        return replace(self, arcs=by_frame | ({} if arcs is None else {frame: tuple(arcs)}))

    def with_excluded(self, frames: Iterable[int]) -> Self:
        """A copy that excludes these frames, and no others."""
        numbers = {checks.whole_number("frame", frame, 0) for frame in frames}
        return replace(self, excluded=tuple(sorted(numbers)))

    @property
    def untouched(self) -> bool:
        """Whether nothing is drawn, marked or excluded."""
        return self == Contours(shape=self.shape, calibration=self.calibration)

    def on(self, shape: tuple[int, int, int]) -> Self:
        """A copy for a pullback of this shape (frames, rows, columns), or a `ValueError`."""
        if self.shape not in (None, shape):
            raise ValueError(
                f"The contours were drawn on (frames, rows, columns) = {self.shape}, and this "
                f"pullback has {shape}."
            )
        marked = (*self.lesion, *self.references, *self.excluded, *self.beats)
        for frame in (*self.lumen, *self.vessel, *self.arcs, *self.strokes, *marked):
            checks.whole_number("frame", frame or 0, 0, shape[0] - 1)
        for name, by_frame in self.items():
            for frame, points in by_frame.items():
                if not np.all((points > -1) & (points < shape[1:]), axis=1).any():
                    raise ValueError(
                        f"The {name} of frame {frame} lies outside the picture. Give its points "
                        "as rows and columns."
                    )
        for frame, runs in self.strokes.items():
            if np.any((runs[:, 0] >= shape[1]) | (runs[:, 1] + runs[:, 2] > shape[2])):
                raise ValueError(f"A stroke in frame {frame} lies outside the picture.")
        return replace(self, shape=shape)

    def to_json(self) -> dict[str, Any]:
        """The versioned document, in plain dicts, lists and numbers."""
        drawn = {**self, "arcs": self.arcs, "strokes": self.strokes}
        ordered = {name: dict(sorted(by_frame.items())) for name, by_frame in drawn.items()}
        names = ("shape", "calibration", "lesion", "references", "excluded", "beats")
        marks = {name: getattr(self, name) for name in names}
        return CONTOUR_FILE.header | plain(marks | ordered)

    @staticmethod
    def from_json(document: Any) -> "Contours":
        """From what `to_json` gave. A `ValueError` says what is wrong with anything else."""
        return CONTOUR_FILE.read(document)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write them as JSON, for `load_contours`. Another file there needs `overwrite`."""
        CONTOUR_FILE.save(self.to_json(), path, overwrite)

    def __getitem__(self, name: str) -> Mapping[int, np.ndarray]:
        return {"lumen": self.lumen, "vessel": self.vessel}[name]

    def __iter__(self) -> Iterator[str]:
        return iter(BORDERS)

    def __len__(self) -> int:
        return len(BORDERS)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contours) and self.to_json() == other.to_json()


def load_contours(path: str | os.PathLike[str]) -> Contours:
    """Read a file of drawn contours.

    Parameters
    ----------
    path : str or Path
        A file that the Vessel dock or `Contours.save` wrote.

    Returns
    -------
    Contours

    Raises
    ------
    ValueError
        If the file is missing, damaged, or from a later release.

    Examples
    --------
    >>> nm.trace_vessel(scan, contours=nm.load_contours("lad.contours.json"))  # doctest: +SKIP
    """
    return CONTOUR_FILE.load(path)


def _checked(name: str, frame: Any, given: Any) -> tuple[int, np.ndarray]:
    """A checked frame number, and a read-only copy (N, 2) of its points without repeats."""
    frame = checks.whole_number("frame", frame, 0)
    about = f"The {name} of frame {frame}"
    try:
        points = np.array(given, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    shaped = points.shape[1:] == (2,) and len(points) <= MAX_POINTS
    if not (shaped and np.all(np.abs(points) < checks.MAX_SIDE)):
        raise ValueError(f"{about} must be up to {MAX_POINTS} finite (row, column) pairs.")
    steps = np.hypot(*(points - np.roll(points, -1, axis=0)).T)
    points = points[steps > 1e-6]
    if len(points) >= 3 and crosses_itself(spline(points, RAYS)):
        raise ValueError(f"{about} crosses itself. Its points must go once round, in order.")
    if len(points) < 3 or area_and_centre(points)[0] < 1:
        raise ValueError(f"{about} encloses nothing. It needs three points that are not in line.")
    points.flags.writeable = False
    return frame, points


_Frame = Annotated[str, StringConstraints(pattern=r"^(0|[1-9][0-9]{0,8})$")]
_Pixels = Annotated[int, Field(ge=0, le=checks.MAX_SIDE)]
_Run = tuple[_Pixels, _Pixels, _Pixels, Annotated[int, Field(ge=1, le=len(ECHO_CLASSES))]]


@dataclass
class _StoredContours:
    """The schema of the JSON file, without its header. Version 1 has no field with a default."""

    shape: tuple[int, int, int] | None
    lesion: Pair
    references: Pair
    lumen: dict[_Frame, list[tuple[float, float]]]
    vessel: dict[_Frame, list[tuple[float, float]]]
    arcs: dict[_Frame, tuple[Arc, ...]] = field(default_factory=dict)
    excluded: tuple[int, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    strokes: dict[_Frame, list[_Run]] = field(default_factory=dict)
    beats: tuple[int, ...] = ()


def _from_document(document: dict[str, Any]) -> Contours:
    """The contours in a parsed JSON document. Raises `ValueError` if they are not valid."""
    body = {key: value for key, value in document.items() if key not in CONTOUR_FILE.header}
    stored = validated(_StoredContours, body)
    borders = {
        name: {int(frame): points for frame, points in getattr(stored, name).items()}
        for name in BORDERS
    }
    contours = replace(
        Contours.of(borders).with_excluded(stored.excluded),
        lesion=stored.lesion,
        references=stored.references,
        arcs={int(frame): arcs for frame, arcs in stored.arcs.items()},
        calibration=stored.calibration,
        strokes={int(frame): np.array(runs) for frame, runs in stored.strokes.items() if runs},
        beats=tuple(sorted(set(stored.beats))),
    )
    return contours.on(stored.shape) if stored.shape else contours


CONTOUR_FILE = JsonFile("contours", 2, _from_document)
