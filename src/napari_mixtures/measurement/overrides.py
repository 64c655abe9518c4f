"""Masks and labels for an image whose axes or spacing the user has overridden."""

from contextlib import suppress
from typing import Any

from ..data.grid import lay_on
from ..data.scan import GUESSED_AXES, Scan, as_scan


def carried(given: Any, stored: Scan, scan: Scan, name: str) -> Any:
    """What to lay on `scan`, which is `stored` with other axes, spacing or unit.

    A mask that was drawn on a file has that file's geometry, right or wrong. If it lies on
    `stored`, it is placed there and loses its own. Anything else is left for `lay_on` to judge.
    """
    if scan is stored or not isinstance(given, Scan):
        return given
    if given.axes == stored.axes and given.data.shape == scan.label_shape and "c" in given.axes:
        # What the image's file wrongly calls channels, its mask's file calls so too.
        given = as_scan(given, scan.label_axes)
    guessed = stored.metadata.get(GUESSED_AXES) and not scan.metadata.get(GUESSED_AXES)
    if guessed or stored.axes.find("c") != scan.axes.find("c"):
        stored = as_scan(stored, scan.axes)
    with suppress(ValueError):
        return lay_on(lay_on(given, stored, name, mask=name == "mask").array, scan, name).array
    return given
