"""Segmenting one image again after each stroke, as `segment` would, but without starting over."""

from dataclasses import replace
from math import prod
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np

from ...data.progress import Progress
from ...data.scan import Array, Scan
from ...engine.shown import with_computed
from ...model.api import Model
from ...prepare.api import prepare
from ...prepare.pyramid import downsampling_factors
from ...prepare.stroke_reading import read_strokes
from ..options import checked
from ..result import Segmentation
from .feature_cache import FeatureCache
from .result import paint

AT_ONCE = 2**20
"""A stack in memory of up to this many pixels is labelled whole, as quickly as one plane."""


class LiveSegmenter:
    """Keeps an image's survey and features for as long as they hold. For one thread at a time."""

    def __init__(self, scan: Scan, mask: Array | None) -> None:
        self.scan, self.mask = scan, mask
        self._canvas: FeatureCache | None = None
        self._made_with: tuple = ()

    def segment(
        self,
        scribbles: Any,
        model: Model | None,
        progress: Progress,
        padding: Any = "auto",
        adapt: bool = False,
        **given: Any,
    ) -> Segmentation:
        """What `segment` gives with these options, but with no block computed yet."""
        model, options = checked(model, painted=True, **given)
        unpadded = model and model.settings.get("padding", "auto")
        made_with = (padding, options.preparation, options.channels, unpadded, adapt and model)
        if (
            self._canvas is None
            or options.atlas
            or made_with != self._made_with
            or self._mask_changed(self._canvas)
        ):
            steps = {
                "padding": padding,
                "adapt": adapt,
                "atlas": options.atlas,
                **options.preparation,
            }
            surveyed = prepare(self.scan, model, mask=self.mask, **steps, progress=progress)
            self._canvas, self._made_with = FeatureCache(surveyed, options), made_with
        source = self._canvas.source
        model = model and model.matched_to(source.scan, source.alpha)
        return paint(self._canvas, read_strokes(scribbles, source), model, options, progress)

    def _mask_changed(self, canvas: FeatureCache) -> bool:
        kept = canvas.source.mask
        in_memory = kept is not None and isinstance(self.mask, np.ndarray)
        return in_memory and not np.array_equal(kept.array, self.mask)  # type: ignore[union-attr, arg-type]


def preview_labels(result: Segmentation, plane: dict[str, int], progress: Progress) -> list[Array]:
    """The labels' pyramid, with the plane at these indices computed now, and others perhaps lazy.

    Of a lazy scan with coarser levels, the viewer computes just the part that it shows.
    """
    scan = result.scan
    if downsampling_factors(scan) or not (
        scan.lazy or (plane and prod(scan.label_shape) > AT_ONCE)
    ):
        return result.started(progress).pyramid(attrgetter("labels"))
    if not scan.lazy:
        chunks = [1 if axis in plane else -1 for axis in scan.axes]
        planes = replace(scan, data=da.from_array(scan.data, chunks, name=False))
        source = replace(result.source, scan=planes)
        result = replace(result, survey=replace(result.survey, source=source))
    at = [(scan.label_axes.index(axis), index) for axis, index in plane.items()]
    return [with_computed(result.labels, at, progress)]
