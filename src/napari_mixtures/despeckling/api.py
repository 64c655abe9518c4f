"""`despeckle`: fit a model as `segment` does, measure the speckle, and filter block by block."""

from collections.abc import Sequence
from typing import Any

from ..data import checks
from ..data.progress import Progress, part
from ..data.scan import Spacing
from ..model.api import Model
from ..prepare.api import prepare
from ..segmentation.automatic.api import fit_automatic
from ..segmentation.options import checked
from .result import Despeckled
from .speckle import with_measured_speckle

FILTERS = ("guided", "published")
MOST_STRENGTH = 4


def despeckle(
    image: Any,
    model: Model | None = None,
    *,
    strength: float = 1.0,
    filter: str = "guided",
    dynamic_range_db: float | None = None,
    white: float | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    channels: Sequence[int] | None = None,
    classes: int | str | None = None,
    family: str | None = None,
    features: str | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    partial_volume: bool | str | None = None,
    illumination: bool | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Despeckled:
    """Take the speckle out of an image, and keep its edges and local means.

    Parameters
    ----------
    image : array or Scan
        A linear envelope or log-compressed B-mode.
    model : Model, optional
        One from an earlier result filters other frames in just the same way. One from `fit` has
        this image's speckle added.
    strength : float, default 1
        From 0, which changes nothing, to 4.
    filter : {"guided", "published"}, default "guided"
        "published" is the detail-preserving filter of [1]_, which has Gamma classes and no spatial
        prior unless others are asked for.
    dynamic_range_db : float, optional
        The decibels from grey level 0 to `white`. If it is given, amplitudes are averaged in place
        of grey levels, and the result is compressed again.
    white : float, default 255
    axes, spacing, mask, padding, channels, classes, family, features, method, spatial, \
    smoothing, partial_volume, illumination, seed, progress
        As in `segment`.

    Returns
    -------
    Despeckled
        Its `filtered` has the image's shape, units and lighting. Its labels are those of `segment`.

    References
    ----------
    .. [1] Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches (2014). A Gamma mixture model for
       IVUS imaging.

    Examples
    --------
    >>> from napari_mixtures.samples.ivus import pullback
    >>> despeckle(pullback(frames=1, size=128).scan).filtered.shape
    (1, 128, 128)
    """
    strength = checks.number("strength", strength, 0, MOST_STRENGTH)
    if checks.choice("filter", filter, FILTERS) == "published":
        smoothing = 0 if smoothing is None else smoothing
        family = "gamma" if model is None and family is None and method is None else family
    chosen: dict[str, Any] = {"classes": classes, "family": family, "features": features}
    chosen |= {"method": method, "spatial": spatial, "smoothing": smoothing, "seed": seed}
    chosen |= {"illumination": illumination, "channels": channels, "partial_volume": partial_volume}
    model, resolved = checked(model, **chosen)
    where = {"axes": axes, "spacing": spacing, "mask": mask, "padding": padding}
    surveyed = prepare(image, model, **where, **resolved.preparation, grey=True)
    model = surveyed.model or fit_automatic([surveyed], resolved, part(progress, 0.1, 0.4))
    model = with_measured_speckle(model, surveyed, dynamic_range_db, white)
    result = Despeckled(surveyed, model, strength, filter).started(part(progress, 0.4, 1))
    part(progress, 0, 1)(1)
    return result
