"""`fit` and `segment`: prepare the image, fit a model, and map it over the blocks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..data.progress import Progress, part
from ..data.scan import Scan, Spacing
from ..model.api import Model
from ..prepare.api import prepare
from ..prepare.stroke_reading import read_strokes
from .automatic.api import fit_automatic
from .options import resolve_options
from .painting.feature_cache import CACHE_BYTES, FeatureCache
from .painting.result import paint
from .painting.training import train, valid_strokes
from .result import Segmentation


def segment(
    image: Any,
    model: Model | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    channels: Sequence[int] | None = None,
    scribbles: Any = None,
    reach: str = "everywhere",
    priors: Any = "equal",
    classes: int | str | None = None,
    family: str | None = None,
    features: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    partial_volume: bool | str | None = None,
    illumination: bool | str | None = None,
    relative: bool | str | None = None,
    adapt: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Segmentation:
    """Divide an image into classes, by a mixture model with a spatial prior.

    An option that contradicts the model or the strokes is an error.

    Parameters
    ----------
    image : array or Scan
        A NumPy, dask or zarr array. The results of a lazy one are lazy.
    model : Model, optional
        From `fit` or `load_model`. By default one is fitted to the image.
    axes : str, optional
        One letter an axis from ``"tczyx"``. By default the scan's, or ``"yx"``, ``"zyx"``, or
        ``"yxc"`` for 3 or 4 channels. z, y and x are smoothed over, c makes a pixel a vector, and
        frames along t share a model but no neighbours.
    spacing : sequence of float, optional
        The pixel's size along each spatial axis, in their order.
    mask : array or Scan, optional
        Non-zero where to analyse, in the image's shape without its channels. Without the t axis
        it serves every frame.
    padding : "auto", float, sequence of float or None, default "auto"
        The value around the field of view. "auto" looks for one unless there is a mask.
    channels : sequence of int, optional
        The channels to use. By default, all that are informative.
    scribbles : array or Scan, optional
        Painted class IDs, and 0 elsewhere. They define the classes, or correct the model.
    reach : {"everywhere", "near"}, default "everywhere"
        Whether a stroke labels all similar pixels, or only the structure that it lies on.
    priors : {"equal", "counted"}, sequence of float, or maps, default "equal"
        How likely each painted class is beforehand, by rising ID. Or an atlas, with or without
        strokes: a probability map for each class on the image's grid, as a list or as one array or
        scan with the class axis first. The classes then have its order.
    classes : int or "auto", default 3
        From 1 to 64.
    family : {"auto", "gaussian", "student_t", "gamma", "rayleigh", "nakagami", "rice"}
        The default is "auto". The last four are for one channel.
    features : str, default "auto"
        The features that are modelled, such as "values", "averaged" or "texture". With strokes
        also "ridges", "speckle" or "deep", and "auto" weighs all that suit the image but "deep".
    weights : path, optional
        A folder that holds the network for "deep". By default it comes from Hugging Face.
    method : {"em", "viterbi", "kmeans", "moments"}, default "em"
    spatial : {"potts", "contextual"}, default "potts"
    smoothing : float or "auto", default "auto"
        The spatial prior's strength, up to 25. "auto" is 1, and 0 gives the plain mixture. It may
        differ from a given model's, though one that averages pixels or sees texture still does.
    partial_volume : bool or "auto", default "auto"
        Whether pixels of one channel may be blends of two classes. "auto" is where that fits
        better.
    illumination : bool or "auto", optional
        Whether to correct uneven illumination (a bias field). The default is "auto", which does so
        where it is evident; False with scribbles or no smoothing; and a model's own setting.
    relative : bool or "auto", default "auto"
        Whether a painted model sees each image relative to its own background and contrast. "auto"
        does unless the values are calibrated, or brightness is what the strokes tell apart. False
        also makes a given model take the values as they are.
    adapt : bool, default False
        Fit each frame's gain to the given model, for bleaching or another day's exposure.
    seed : int, default 0
    progress : callable, optional
        Called with the share done. Raise an exception in it to cancel.

    Returns
    -------
    Segmentation
        Its `labels` have the image's shape without the channels, and its `decisions` say what was
        chosen.

    References
    ----------
    .. [1] Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM
       algorithm.
    .. [2] Zhang (1992). The mean field theory in EM procedures for Markov random fields.

    Examples
    --------
    >>> from skimage import data
    >>> segment(data.coins(), classes=2).posteriors.shape
    (2, 303, 384)
    """
    keywords: dict[str, Any] = {"classes": classes, "family": family, "features": features}
    keywords |= {"method": method, "spatial": spatial, "smoothing": smoothing, "seed": seed}
    keywords |= {
        "illumination": illumination,
        "channels": channels,
        "partial_volume": partial_volume,
        "relative": relative,
    }
    painted = scribbles is not None
    model, options = resolve_options(
        model, painted, **keywords, reach=reach, priors=priors, weights=weights
    )
    geometry = {"axes": axes, "spacing": spacing, "mask": mask, "padding": padding}
    geometry["atlas"] = options.atlas
    preparing, fitting, mapping = (
        part(progress, *ends) for ends in ((0, 0.1), (0.1, 0.4), (0.4, 1))
    )
    survey = prepare(
        image, model, **geometry, **options.preparation, adapt=adapt, progress=preparing
    )
    if painted:
        feature_cache = FeatureCache(survey, options, 0 if survey.source.scan.lazy else CACHE_BYTES)
        strokes = read_strokes(scribbles, survey.source)
        result = paint(feature_cache, strokes, survey.model, options, fitting).compute_now(mapping)
        feature_cache.close()
    else:
        model = survey.model or fit_automatic([survey], options, fitting)
        result = Segmentation(survey, model).compute_now(mapping)
    mapping(1)
    return result


def fit(
    image: Any,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    channels: Sequence[int] | None = None,
    scribbles: Any = None,
    priors: Any = "equal",
    classes: int | str | None = None,
    family: str | None = None,
    features: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    partial_volume: bool | str | None = None,
    illumination: bool | str | None = None,
    relative: bool | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Fit one model to one image or to several, so that a label means the same in each.

    Parameters
    ----------
    image : array, Scan, or a list of them
        Channels that have names are matched to the first image's. An atlas serves them all.
    mask, scribbles : array, Scan, or a list with one or None for each image, optional
    axes, spacing, padding, channels, priors, classes, family, features, weights, method, \
    spatial, smoothing, partial_volume, illumination, relative, seed, progress
        As in `segment`.

    Returns
    -------
    Model

    Examples
    --------
    >>> from skimage import data
    >>> fit([data.coins(), data.coins()[::-1]], classes=2).ids.tolist()
    [1, 2]
    """
    keywords: dict[str, Any] = {"classes": classes, "family": family, "features": features}
    keywords |= {"method": method, "spatial": spatial, "smoothing": smoothing, "seed": seed}
    keywords |= {
        "illumination": illumination,
        "channels": channels,
        "partial_volume": partial_volume,
        "relative": relative,
    }
    _, options = resolve_options(
        None, scribbles is not None, **keywords, priors=priors, weights=weights
    )
    several = isinstance(image, list | tuple) and all(map(_is_image, image))
    images = list(image) if several else [image]
    if not images:
        raise ValueError("The list of images is empty.")
    masks = _per_image("mask", mask, len(images)) if several else [mask]
    common = {"axes": axes, "spacing": spacing, "padding": padding, **options.preparation}
    surveys = []
    for done, (item, item_mask) in enumerate(zip(images, masks, strict=True)):
        part(progress, 0, 0.5)(done / len(images))
        surveys.append(
            prepare(
                _match_channel_order(images[0], item), mask=item_mask, atlas=options.atlas, **common
            )
        )
    if len(counts := sorted({len(survey.sample.values) for survey in surveys})) > 1:
        raise ValueError(f"One model needs one number of channels, but the images have {counts}.")
    if scribbles is None:
        model = fit_automatic(surveys, options, part(progress, 0.5, 1))
    else:
        strokes_by_image = (
            _per_image("scribbles", scribbles, len(images)) if several else [scribbles]
        )
        training_images = [
            (FeatureCache(survey, options, 0), read_strokes(strokes, survey.source))
            for survey, strokes in zip(surveys, strokes_by_image, strict=True)
            if strokes is not None
        ]
        model, _ = train(
            valid_strokes(training_images, options.classes), options, part(progress, 0.5, 1)
        )
    part(progress, 0, 1)(1)
    return model


def _match_channel_order(first: Any, image: Any) -> Any:
    """Reorder an image's channels to match those of `first` by name, where both have names."""
    wanted, names = (
        [name.casefold() for name in getattr(scan, "channel_names", ())] for scan in (first, image)
    )
    if len(wanted) < 2 or wanted == names or not set(wanted) & set(names):
        return image
    if sorted(wanted) != sorted(names):
        raise ValueError(
            f"One model needs the same channels, but the images have {first.channel_names} and "
            f"{image.channel_names}."
        )
    order = tuple(list(map(names.index, wanted)) if a == "c" else slice(None) for a in image.axes)
    return replace(image, data=image.data[order], channel_names=first.channel_names, levels=())


def _per_image(name: str, given: Any, count: int) -> list[Any]:
    """A list of `count` values: `given` if it is such a list, or else `given` repeated."""
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"There are {count} images but {len(given)} entries in {name}.")
    return list(given)


def _is_image(item: Any) -> bool:
    """Whether an item of a list is an image, and not a row of one."""
    return isinstance(item, Scan) or len(getattr(item, "shape", ())) > 1
