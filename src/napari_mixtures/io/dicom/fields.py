"""The fields of a DICOM header that apply to one frame, wherever the file keeps them."""

import math
from collections.abc import Sequence
from typing import Any

from pydicom.tag import Tag

GROUPS = (
    "CardiacSynchronizationSequence",
    "FrameContentSequence",
    "FramePixelDataPropertiesSequence",
    "ImageDataTypeSequence",
    "MRDiffusionSequence",
    "MREchoSequence",
    "MRImageFrameTypeSequence",
    "MRModifierSequence",
    "MRTimingAndRelatedParametersSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "PlaneOrientationSequence",
    "PlaneOrientationVolumeSequence",
    "PlanePositionSequence",
    "PlanePositionVolumeSequence",
    "ProjectionPixelCalibrationSequence",
    "SegmentIdentificationSequence",
    "TemporalPositionSequence",
    "XRayGeometrySequence",
)
"""The functional groups of an enhanced file that are read (PS3.3 C.7.6.16)."""
GROUP_TAGS = tuple(map(Tag, GROUPS))


class Fields:
    """A header's values by keyword. Those in functional groups override the others."""

    def __init__(self, header: Any, grouped: dict[str, Any] | None = None) -> None:
        self.header, self.grouped = header, grouped or {}
        self._plain: dict[str, Any] = {}

    def within(self, groups: Any) -> "Fields":
        """These fields, overridden by an item of the shared or per-frame functional groups."""
        items = (
            element.value[0]
            for element in map(groups.get, GROUP_TAGS)
            if element is not None and element.value
        )
        overrides = {
            field.keyword: field.value for item in items for field in item if not field.is_empty
        }
        fields = Fields(self.header, self.grouped | overrides)
        fields._plain = self._plain
        return fields

    def get(self, name: str) -> Any:
        if name in self.grouped:
            return self.grouped[name]
        if name not in self._plain:
            self._plain[name] = self.header.get(name)
        return self._plain[name]

    def values(self, name: str) -> list[Any]:
        value = self.get(name)
        if value is None or value == "":
            return []
        many = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        return list(value) if many else [value]

    def numbers(self, name: str, count: int | None = None) -> tuple[float, ...]:
        """The values of a field, or none if it is absent, malformed or not `count` long."""
        try:
            numbers = tuple(map(float, self.values(name)))
        except (TypeError, ValueError):
            return ()
        return numbers if all(map(math.isfinite, numbers)) and count in (None, len(numbers)) else ()

    def number(self, *names: str) -> float | None:
        """The value of the first of these fields that holds one number."""
        return next((value for name in names for value in self.numbers(name, 1)), None)

    def private(self, group: int, creator: str, element: int) -> Any:
        """The value of a maker's own field, or None."""
        try:
            return self.header.get_private_item(group, element, creator).value
        except KeyError:
            return None
