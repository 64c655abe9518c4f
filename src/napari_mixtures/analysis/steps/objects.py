"""The step that turns classes into numbered, measured objects."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ...data.progress import Progress
from ...data.scan import Scan
from ...objects.api import find_objects
from ...objects.options import ObjectOptions
from ...objects.result import Objects
from ..annotations import Annotations
from .base import Step, TableLayout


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
        return find_objects(earlier["classes"].for_measuring(), **keywords, progress=progress)
