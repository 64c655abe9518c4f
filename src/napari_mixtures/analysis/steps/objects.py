"""The step that turns classes into numbered, measured objects."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...data.progress import Progress
from ...data.scan import Scan
from ...engine.running import compute
from ...objects.api import find_objects
from ...objects.options import ObjectOptions
from ...objects.result import Objects
from ..annotations import Annotations
from .base import Step, TableLayout
from .classes import on_label_axes


@dataclass(frozen=True)
class ObjectsStep(ObjectOptions, Step):
    """Find, split and measure objects. The fields are keywords of `find_objects`."""

    name = "objects"
    suffix = "_objects"
    layout = TableLayout("objects", "touches_border", ("frame",), by_overlap=True)

    def run(
        self, scan: Scan, annotations: Annotations, earlier: Mapping[str, Any], progress: Progress
    ) -> Objects:
        keywords = asdict(self)
        if self.split:
            keywords |= {"split_at": annotations.split_at, "merge_at": annotations.merge_at}
        classes = earlier["classes"]
        labels = classes.for_measuring()
        if classes.segmentation is None and not classes.classes:  # They may be numbered objects.
            labels, keywords["image"] = labels.labels, labels.scan
        objects = find_objects(labels, **keywords, progress=progress)
        if annotations.mask is None or not classes.accepted:
            return objects
        # Where label 0 is the background, the labels alone do not show what the mask left out.
        inside = on_label_axes(annotations.mask, scan, "mask") != 0
        spatial = tuple(dim for dim, axis in enumerate(scan.label_axes) if axis != "t")
        (pixels,) = compute(inside.sum(axis=spatial))
        return replace(objects, analysed=np.minimum(objects.analysed, pixels))
