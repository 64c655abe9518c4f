"""Re-segmenting one image after each stroke, reusing its preparation and its features."""

from dataclasses import replace
from math import prod
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np

from ...data.progress import Progress
from ...data.scan import Array, Scan
from ...engine.prefetch import with_computed
from ...model.api import Model
from ...prepare.api import prepare
from ...prepare.pyramid import downsampling_factors
from ...prepare.stroke_reading import read_strokes
from ..options import resolve_options
from ..result import Segmentation
from .feature_cache import FeatureCache
from .result import paint

MAX_EAGER_PIXELS = 2**20
"""A stack in memory of up to this many pixels is labelled whole, and not one plane first."""
LIVE_BYTES = 2**30
"""The memory for features between strokes. It holds those of about 5 megapixels of RGB."""


class LiveSegmenter:
    """Segments one image repeatedly, and prepares it again only when an option requires that.

    It is not thread-safe.

    Parameters
    ----------
    scan : Scan
    mask : array or None
        Non-zero where to analyse. Edits to a NumPy mask are noticed.
    """

    def __init__(self, scan: Scan, mask: Array | None) -> None:
        self.scan, self.mask = scan, mask
        self._cache: FeatureCache | None = None
        self._cache_key: tuple = ()

    def segment(
        self,
        scribbles: Any,
        model: Model | None,
        progress: Progress,
        padding: Any = "auto",
        adapt: bool = False,
        **given: Any,
    ) -> Segmentation:
        """Return what `nm.segment` would for these arguments, with no labels computed yet."""
        model, options = resolve_options(model, painted=True, **given)
        model_padding = model and model.settings.get("padding", "auto")
        adapted_to = model and (model if adapt else model.exposure)
        cache_key = (padding, options.preparation, options.channels, model_padding, adapted_to)
        if (
            self._cache is None
            or options.atlas
            or cache_key != self._cache_key
            or self._mask_changed(self._cache)
        ):
            preparation = {
                "padding": padding,
                "adapt": adapt,
                "atlas": options.atlas,
                **options.preparation,
            }
            surveyed = prepare(self.scan, model, mask=self.mask, **preparation, progress=progress)
            self._cache, self._cache_key = FeatureCache(surveyed, options, LIVE_BYTES), cache_key
        source = self._cache.source
        model = model and model.matched_to(source.scan, source.alpha)
        return paint(self._cache, read_strokes(scribbles, source), model, options, progress)

    def _mask_changed(self, cache: FeatureCache) -> bool:
        """Return whether the mask was edited in place since `cache` copied it."""
        cached_mask = cache.source.mask
        in_memory = cached_mask is not None and isinstance(self.mask, np.ndarray)
        return in_memory and not np.array_equal(cached_mask.array, self.mask)  # type: ignore[union-attr, arg-type]


def preview_labels(result: Segmentation, plane: dict[str, int], progress: Progress) -> list[Array]:
    """Return the labels as a pyramid, finest level first, with the visible plane computed.

    `plane` maps the letter of each axis that the viewer slices to its index. Other planes of a
    large stack stay lazy. A lazy multiscale scan stays wholly lazy, because the viewer computes
    just the part that it shows.
    """
    scan = result.scan
    is_large_stack = plane and prod(scan.label_shape) > MAX_EAGER_PIXELS
    if downsampling_factors(scan) or not (scan.lazy or is_large_stack):
        return result.compute_now(progress).pyramid(attrgetter("labels"))
    if not scan.lazy:
        chunks = [1 if axis in plane else -1 for axis in scan.axes]
        planes = replace(scan, data=da.from_array(scan.data, chunks, name=False))
        source = replace(result.source, scan=planes)
        result = replace(result, survey=replace(result.survey, source=source))
    indices = [(scan.label_axes.index(axis), index) for axis, index in plane.items()]
    return [with_computed(result.labels, indices, progress)]
