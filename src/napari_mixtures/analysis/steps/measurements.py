"""The last step: a row for each frame and class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...data.progress import Progress
from ...data.scan import Scan
from ...measurement.classes import measure
from ..annotations import Annotations
from .base import Step, TableLayout, TableResult


@dataclass(frozen=True)
class MeasurementsStep(Step):
    """Measure the classes, with the count of any objects and the quality of the fit.

    Attributes
    ----------
    per_slice : bool, default False
        Whether a stack has a row for each slice, with areas and no counts.
    intensities : bool, default True
        Whether to read the image again, for each class's mean, deviation and partial volumes.
    """

    per_slice: bool = False
    intensities: bool = True

    name = "measurements"
    required = True
    layout = TableLayout("measurements", "poor_fit", ("frame", "slice", "id"))

    def run(
        self, scan: Scan, annotations: Annotations, earlier: Mapping[str, Any], progress: Progress
    ) -> TableResult:
        classes = earlier["classes"].for_measuring()
        per_slice = self.per_slice and "z" in scan.axes
        table = measure(
            classes if self.intensities else classes.scan.with_labels(classes.labels),
            names={entry.id: entry.name for entry in classes.classes},
            per_slice=per_slice,
            objects=None if per_slice else earlier.get("objects"),
            progress=progress,
        )
        quality = classes.fit_quality
        if "poor_fit" in table:  # The scan was only sampled, and single frames may fit poorly.
            quality["poor_fit"] |= table.pop("poor_fit") & (not classes.accepted)
        return TableResult(scan, table.assign(**quality))
