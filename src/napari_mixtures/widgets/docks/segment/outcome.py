"""What a run of the Segment dock gives, and the Python that repeats it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ....data.progress import Progress, part
from ....data.scan import Array
from ....engine.shown import with_plane
from ....segmentation.api import segment
from ....segmentation.result import Segmentation
from ...layers.results import gather_fractions, gather_maps
from ...panels.fit_view import FitReport
from ...panels.given import Given
from ...panels.picker import Picked
from .atlas_layers import PickedAtlas


@dataclass(frozen=True, eq=False)
class Outcome:
    """`given` is the result's model, to go on from. Strokes are changed by painting instead.

    `names` are those that the user gave to the classes of what `call` returns.
    """

    picked: Picked
    result: Segmentation
    maps: dict[str, Array]
    report: FitReport
    call: str
    given: Given | None
    names: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def unpainted(
        cls,
        picked: Picked,
        given: Given | None,
        atlas: PickedAtlas | None,
        options: dict[str, Any],
        plane: Mapping[str, int],
        progress: Progress,
    ) -> Self:
        """Apply the `given` model, or else fit one. The `plane` on show is computed too."""
        written, names = options, atlas.names if atlas and not given else {}
        if atlas:
            written, options = options | {"priors": atlas.code}, options | {"priors": atlas.maps}
        call = picked.python("segment", *([given.code] if given else []), **written)
        model, share = given.model if given else None, part(progress, 0, 0.8)
        result = segment(picked.scan, model, mask=picked.mask, progress=share, **options)
        result = result.with_classes(result.model.renamed(names).classes)
        report = FitReport.of(result)
        if given is None:
            code = picked.expression("fit", **written) + f".renamed({names!r})" * bool(names)
            given = Given(result.model, code, f"the classes found in '{picked.layer.name}'")
        elif result.poor_fit:
            advice = "The model fits this image poorly: adapt it under Advanced, or start over."
            report = replace(report, line=f"{report.line} {advice}")
        maps = gather_maps(result) | gather_fractions(result)
        axes = result.scan.label_axes
        maps["labels"] = with_plane(maps["labels"], axes, plane, part(progress, 0.8, 1))
        return cls(picked, result, maps, report, call, given, names)

    @property
    def script(self) -> str:
        naming = f"result = result.with_classes(result.model.renamed({self.names!r}).classes)\n"
        return self.call + naming * bool(self.names)

    def renamed(self, one: int, name: str) -> Self:
        """With another name for the class with this ID."""
        result = self.result.with_classes(self.result.model.renamed({one: name}).classes)
        summary = self.report.summary.assign(name=[c.name for c in result.model.classes])
        return replace(
            self,
            result=result,
            report=replace(self.report, model=result.model, summary=summary),
            given=self.given and self.given.renamed(one, name),
            names={**self.names, one: name},
        )
