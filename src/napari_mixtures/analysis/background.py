"""Which class of a segmentation a viewer should leave untinted."""

from ..measurement.labelled import LabelImage
from ..objects.masks import ForegroundClasses
from ..segmentation.result import Segmentation


def background_class(result: Segmentation) -> int | None:
    """The ID of the class that `find_objects` would take as the background.

    It is None if the background was left out as padding, as around a skull-stripped brain, unless
    a class is named "background".
    """
    named = [c.id for c in result.classes if c.name.strip().casefold() == "background"]
    if named or result.source.padding is not None:
        return named[0] if named else None
    foreground = ForegroundClasses.of(LabelImage.of(result), None).ids
    return next((tissue.id for tissue in result.classes if tissue.id not in foreground), None)
