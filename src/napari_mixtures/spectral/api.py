"""`classify_spectra`: materials in a multispectral image, from painted references."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from ..data import checks
from ..data.block import Block
from ..data.progress import Progress, part
from ..data.result import Layout
from ..data.scan import Array, Scan, Spacing, as_array
from ..data.tissue_class import TissueClass
from ..engine.kernels import Taps, window_radii
from ..engine.tiles import Tile
from ..model.api import Model
from ..prepare.api import prepare
from ..prepare.source import on_grid
from ..prepare.survey import Survey
from ..segmentation.result import Segmentation
from . import rules
from .materials import fit_materials
from .references import reference_pixels
from .signatures import Signatures

RULE = "likelihood"
"""The default decision rule."""
WINDOW = 5
"""In pixels: the default window's side."""
MAX_WINDOW = 51


@dataclass(frozen=True, eq=False)
class SpectralClasses(Segmentation):
    """A `Segmentation` into materials, with their `signatures`, the `rule` and the `window`.

    Under the Manhattan rule, `posteriors` sum to 1 but are not probabilities. `pixels` maps each
    material's ID to its reference values (bands, N), if it was painted on this scan.
    """

    signatures: Signatures = field(repr=False)
    rule: str
    window: int
    pixels: Mapping[int, np.ndarray] = field(repr=False)

    MAPS: ClassVar[Mapping[str, Layout]] = {**Segmentation.MAPS, "distances": Layout.CLASSES}

    @cached_property
    def distances(self) -> Array:
        """Each pixel's Manhattan distance to each material, in the image's units."""
        function, halo = self._windowed(rules.distances)
        return self.source.map(function, halo, self.source.output(planes=len(self.model.classes)))

    @cached_property
    def uncertainty(self) -> Array:
        """0 where one material is certain, and 1 where two are level or none is like the window."""
        function, halo = self._windowed(rules.unknown_probability)
        unknown = self.source.map(function, halo, self.source.output())
        return np.maximum(super().uncertainty, unknown)

    def _tile_function(self) -> tuple[Callable[[Block, Tile], np.ndarray], np.ndarray]:
        return self._windowed(rules.RULES[self.rule])

    def _windowed(self, score: Callable) -> tuple[Callable[[Block, Tile], np.ndarray], np.ndarray]:
        """The tile function that applies a `score` from `rules`, and its halo along z, y and x."""
        taps = rules.window_taps(self.window, self.source.ratios)
        return partial(_scored, score, self.model, taps), window_radii(taps)


def classify_spectra(
    image: Any,
    references: Any,
    *,
    rule: str = RULE,
    window: int = WINDOW,
    names: Mapping[int, str] | None = None,
    colours: Mapping[int, str] | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    progress: Progress | None = None,
) -> SpectralClasses:
    """Label each pixel with the reference material that the window around it is most like.

    Parameters
    ----------
    image : array or Scan
        Its channels are the bands. A lazy image gives a lazy result.
    references : array, Scan or Signatures
        Integer labels on the image's grid, with 0 where nothing is painted. Or the signatures from
        another scene that has the same bands and units.
    rule : {"likelihood", "manhattan"}, default "likelihood"
        The greatest mean posterior in the window, or the least Σ |Δμ| + |Δσ| over the bands [1]_.
    window : int, default 5
        The window's side in pixels, an odd number.
    names, colours : mapping of int to str, optional
        By label. Colours are written as "#rrggbb".
    axes : str, optional
        As in `segment`. Bands on the first or last of three axes are found without it.
    spacing, mask, padding, progress
        As in `segment`.

    Returns
    -------
    SpectralClasses

    References
    ----------
    .. [1] Theoretical Analysis and Remote Sensing Empirical Study of the Method of Moments for
           Gaussian Mixture Models.
    """
    checks.choice("rule", rule, rules.RULES)
    if checks.whole_number("window", window, 1, MAX_WINDOW) % 2 == 0:
        raise ValueError(f"{window=} must be odd, so that it has a middle pixel.")
    axes = axes or _band_axes(image, references)
    prepared = partial(prepare, image, axes=axes, spacing=spacing, mask=mask)
    survey = prepared(
        references.model if isinstance(references, Signatures) else None, padding=padding
    )
    scan, pixels = survey.source.scan, {}
    if survey.model is not None:
        channels = survey.model.channels
        signatures = replace(references, channels=channels.count, used=channels.used)
    else:
        pixels = _painted_pixels(survey, references, part(progress, 0.1, 0.3))
        bands = scan.channel_names or [f"channel {c}" for c in range(scan.size("c"))]
        signatures = fit_materials({TissueClass.numbered(k): x for k, x in pixels.items()}, bands)
    signatures = signatures.renamed(names or {}).recoloured(colours or {})
    if isinstance(padding, str) and _padding_is_a_material(survey, signatures):
        survey = prepared(padding=None)
    pixels = {label: values[list(signatures.used)] for label, values in pixels.items()}
    result = SpectralClasses(survey, signatures.model, signatures, rule, window, pixels)
    result.compute_now(part(progress, 0.4, 1))
    part(progress, 0, 1)(1)
    return result


def _band_axes(image: Any, references: Any) -> str | None:
    """The axes "yxc" or "cyx" if the references show a plain 3-D array's bands, or None."""
    shape = () if isinstance(image, Scan) else as_array(image).shape
    if len(shape) != 3:
        return None
    if isinstance(references, Signatures):
        last, first = (shape[axis] == references.channels > 1 for axis in (-1, 0))
    else:
        grid = as_array(references.data if isinstance(references, Scan) else references).shape
        last, first = grid == shape[:-1], grid == shape[1:]
    return "yxc" if last else "cyx" if first else None


def _painted_pixels(survey: Survey, strokes: Any, progress: Progress) -> dict[int, np.ndarray]:
    """Each label's values (C, N). Padding is dropped, unless most of a label is painted on it."""
    source = survey.source
    pixels = reference_pixels(source, on_grid("reference layer", strokes, source.scan), progress)
    for label, values in pixels.items():
        if values.size == 0:
            raise ValueError(
                f"Label {label} is painted only outside the mask or on missing pixels. "
                "Paint it where the image is analysed, or erase it."
            )
        if source.padding is not None:
            not_padding = (source.padding.value != values.T).any(axis=1)
            pixels[label] = values[:, not_padding] if not_padding.mean() >= 0.5 else values
    return pixels


def _padding_is_a_material(survey: Survey, signatures: Signatures) -> bool:
    """Whether the detected padding matches a material, as water that is clipped to black does."""
    padding = survey.source.padding
    if padding is None:
        return False
    gaps = np.abs(padding.value[list(signatures.used)] - signatures.means)
    return bool((gaps <= signatures.deviations).all(axis=1).any())


def _scored(score: Callable, model: Model, taps: Taps, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(score(model, block, taps))
