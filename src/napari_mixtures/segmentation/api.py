"""`fit` and `segment`: check the input, survey it, fit a model, and map it over the blocks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..data.progress import Progress, part
from ..data.scan import Scan, Spacing, as_scan
from ..engine.sampling import pooled
from ..model.api import Model
from ..model.misfit import calibrated, unbounded_features
from ..prepare.histogram import full_histogram
from ..prepare.illumination.api import with_field, with_gains
from ..prepare.patches import scattered
from ..prepare.source import Source
from ..prepare.survey import Survey, survey
from .automatic.api import fit_automatic
from .automatic.by_moments import fit_by_moments
from .options import Options, checked, padding_rule
from .painting.canvas import KEPT_BYTES, Canvas
from .painting.learning import learn, usable
from .painting.result import paint
from .painting.strokes import Strokes
from .result import Segmentation


def fit(
    image: Any,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    scribbles: Any = None,
    priors: str | Sequence[float] = "equal",
    classes: int | str | None = None,
    family: str | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    illumination: bool | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Fit a model to an image, or to a list of images with lists of masks and scribbles.

    The options are those of `segment`. Only a bounded sample of each image is read, except by
    method="moments", which reads every pixel once.
    """
    options = Options.of(
        classes=classes,
        family=family,
        method=method,
        spatial=spatial,
        smoothing=smoothing,
        seed=seed,
        priors=priors,
    ).lit(illumination, None, scribbles is not None)
    _check_unpainted(scribbles, options)
    several = isinstance(image, list | tuple) and all(_is_image(one) for one in image)
    images = list(image) if several else [image]
    masks = _one_each("mask", mask, len(images)) if several else [mask]
    if not images:
        raise ValueError("The list of images is empty.")
    surveys = []
    for done, (one, its_mask) in enumerate(zip(images, masks, strict=True)):
        part(progress, 0, 0.5)(done / len(images))
        surveys.append(survey_image(one, axes, spacing, its_mask, padding, options))
    counts = sorted({len(one.sample.values) for one in surveys})
    if len(counts) > 1:
        raise ValueError(f"One model needs one number of channels, but the images have {counts}.")
    if scribbles is None:
        model = fit_surveyed(surveys, options, part(progress, 0.5, 1))
    else:
        painted = _one_each("scribbles", scribbles, len(images)) if several else [scribbles]
        painting = [
            (canvas_of(one, padding, seed, 0), Strokes.read(given, one.source))
            for one, given in zip(surveys, painted, strict=True)
            if given is not None
        ]
        model, _ = learn(usable(painting, classes), options)
    part(progress, 0, 1)(1)
    return model


def segment(
    image: Any,
    model: Model | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    scribbles: Any = None,
    reach: str = "everywhere",
    priors: str | Sequence[float] = "equal",
    classes: int | str | None = None,
    family: str | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    illumination: bool | str | None = None,
    adapt: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Segmentation:
    """Divide an image into classes, by a model that is fitted to it unless one is given.

    `image` is a NumPy, dask or zarr array or a `Scan`; the results of the lazy ones are lazy.

    axes: one letter an axis from "tczyx". By default "yx", "zyx", or "yxc" for 3 or 4 channels.
    spacing: the pixel's size along each spatial axis, in their order.
    mask: non-zero where to analyse.
    padding: the value around the field of view, "auto" to look for one (unless there is a mask),
        or None.
    scribbles: painted class IDs, and 0 elsewhere. They define the classes, or correct the model.
    reach: a stroke finds all that looks like it "everywhere", or only the structure "near" it.
    priors: for painted classes, "equal", "counted" from the strokes, or a number for each by
        rising ID.
    classes: how many, 3 by default, or "auto" to count them.
    family: "auto", "gaussian", "student_t", "gamma", "rayleigh" or "nakagami".
    method: "em", "viterbi", "kmeans" or "moments".
    spatial: "potts" or "contextual".
    smoothing: the spatial prior's strength, where "auto" is 1 and 0 gives the plain mixture.
    illumination: True to even out smooth changes in lighting, False not to, or "auto" to do so
        where they are evident. That is the default, except with scribbles or no smoothing; a
        model keeps what it was fitted with.
    adapt: fit each frame's gain to the given model, for bleaching or another day's exposure.
    progress: called with the share done.
    """
    chosen = {"classes": classes, "family": family, "method": method, "spatial": spatial}
    model, options = checked(model, smoothing, **chosen, seed=seed, reach=reach, priors=priors)
    options = options.lit(illumination, model, scribbles is not None)
    _check_unpainted(scribbles, options)
    if adapt and model is None:
        raise ValueError("adapt=True adapts a model to the image: give one from fit or load_model.")
    surveyed = survey_image(image, axes, spacing, mask, padding, options)
    if model is not None:
        check_channels(model, surveyed)
        surveyed = with_gains(surveyed, model, seed, part(progress, 0, 0.1)) if adapt else surveyed
    if scribbles is not None:
        canvas = canvas_of(surveyed, padding, seed, 0 if surveyed.source.scan.lazy else KEPT_BYTES)
        strokes = Strokes.read(scribbles, surveyed.source)
        result = paint(canvas, strokes, model, options, classes, part(progress, 0.1, 0.4))
        result.started(part(progress, 0.4, 1))
        canvas.close()
        part(progress, 0, 1)(1)
        return result
    if model is None:
        model = fit_surveyed([surveyed], options, part(progress, 0.1, 0.4))
    result = Segmentation(surveyed, model).started(part(progress, 0.4, 1))
    part(progress, 0, 1)(1)
    return result


def fit_surveyed(surveys: Sequence[Survey], options: Options, progress: Progress) -> Model:
    """One model for all these images."""
    sample = pooled([one.sample for one in surveys])
    if options.method != "moments":
        alone = len(surveys) == 1 and options.smoothing == 0
        spread = scattered(surveys[0].source, options.seed) if alone else None
        model = fit_automatic(sample, options, progress, spread)
    else:
        histogram = partial(full_histogram, [one.source for one in surveys])
        model = fit_by_moments(sample, histogram, options, progress)
    return calibrated(model, unbounded_features(model, sample))


def survey_image(
    image: Any,
    axes: str | None,
    spacing: Spacing | None,
    mask: Any,
    padding: Any,
    options: Options,
) -> Survey:
    """Check an image and its region, sample it, and find its padding and any field."""
    source = Source.of(as_scan(image, axes, spacing), mask)
    rule = padding_rule(padding, mask is not None or options.unpadded, source.scan.size("c"))
    surveyed = survey(source, rule, options.classes, options.seed)
    if not options.illumination:
        return surveyed
    return with_field(surveyed, options.seed, evident=options.illumination == "auto")


def canvas_of(surveyed: Survey, padding: Any, seed: int, budget: int = KEPT_BYTES) -> Canvas:
    """An image to paint on. Strokes override padding only if that was left to "auto"."""
    return Canvas(surveyed, isinstance(padding, str), seed, budget)


def check_channels(model: Model, surveyed: Survey) -> None:
    scan, wanted = surveyed.source.scan, model.intake.channels
    if scan.size("c") != wanted:
        raise ValueError(
            f"The model is for {wanted} channel{'s' * (wanted != 1)}, but the image has "
            f"{scan.size('c')} (axes={scan.axes!r}). Pick the same channels, or fit a new model."
        )


def _check_unpainted(scribbles: Any, options: Options) -> None:
    for name in ("reach", "priors"):
        value = getattr(options, name)
        if scribbles is None and str(value) != getattr(Options, name):
            raise ValueError(f"{name}={value!r} is for painted classes: give scribbles too.")


def _one_each(name: str, given: Any, count: int) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"There are {count} images but {len(given)} entries in {name}.")
    return list(given)


def _is_image(item: Any) -> bool:
    """Whether an item of a list is an image, and not a row of one."""
    return isinstance(item, Scan) or len(getattr(item, "shape", ())) > 1
