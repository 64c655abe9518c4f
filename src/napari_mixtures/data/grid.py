"""Laying a mask, strokes or labels on an image's pixels.

Every verb, dock and command does so through `lay_on`, so that none can pair two arrays by index
when their files say that they lie differently.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from . import checks
from .scan import (
    CROPPED,
    GUESSED_AXES,
    KNOWN_PLANE,
    LOSSY,
    SOURCE_AXES,
    Array,
    Scan,
    arrange,
    as_array,
    as_scan,
)
from .units import Length, symbol

TOLERANCE = 0.25
"""In pixels: how far apart the corners of two grids may be, if they are to be one grid."""
ROUNDING = 1e-3
"""The share by which a pixel size may differ after a file has stored it with few digits."""


class Laid(NamedTuple):
    """An array whose pixels are an image's. Without the `t` axis, it serves every frame."""

    array: Array
    axes: str


def lay_on(given: Any, scan: Scan, name: str = "labels", *, mask: bool = False) -> Laid:
    """An array or scan of one value a pixel, turned to lie on an image. Lazy data stays lazy.

    Parameters
    ----------
    given : array or Scan
        A plain array must have the shape of the image's pixels, or of one frame's. A `Scan` is
        placed by the affines if both have one, and otherwise by the names of its axes. One that is
        marked as `CROPPED` is padded with 0, or cut, to the image's extent.
    scan : Scan
        The image.
    name : str
        What to call `given` in an error.
    mask : bool
        Whether all that matters is where it is not 0. A mask may be in colour, or saved as JPEG.

    Returns
    -------
    Laid
        The values, with 0 in place of NaN, nodata and masked values.

    Raises
    ------
    ValueError
        If `given` is on another grid. The message has both geometries.
    """
    if not isinstance(given, Scan):
        array = as_array(given)
        checks.real_values(name, array.dtype)
        if axes := _fitting_axes(array.shape, scan):
            return Laid(_without_gaps(array, None), axes)
        raise ValueError(
            f"The shape of the {name} is {array.shape}, but the image's pixels have shape "
            f"{scan.label_shape} ({scan.label_axes}). Put both on the same grid."
        )
    own = _one_value_a_pixel(given, scan, name, mask)
    laid = (_by_names if own.affine is None or scan.affine is None else _by_affines)(own, scan)
    if laid is None:
        raise ValueError(
            f"The grid of the {name} ({describe(own)}) is not the image's ({describe(scan)}). "
            "Resample one of them, so that both are on the same grid."
        )
    return laid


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


def describe(scan: Scan) -> str:
    """A scan's grid in words."""
    steps = " x ".join("?" if step is None else f"{step:.6g}" for step in scan.spacing)
    said = f"shape {scan.label_shape}, axes {scan.label_axes}, spacing {steps} {scan.unit or ''}"
    if scan.affine is not None:
        return f"{said.rstrip()}, affine {(scan.affine[:3].round(4) + 0).tolist()}"
    return said.rstrip() + f", origin {scan.origin}" * any(scan.origin)


def _fitting_axes(shape: tuple[int, ...], scan: Scan) -> str | None:
    for axes in (scan.label_axes, scan.label_axes.replace("t", "")):
        if shape == tuple(scan.size(axis) for axis in axes):
            return axes
    return None


def _without_gaps(array: Array, nodata: float | None) -> Array:
    if array.dtype.kind == "f":
        array = np.where(np.isfinite(array), array, array.dtype.type(0))
    return array if nodata is None else array * (array != nodata)


def _one_value_a_pixel(given: Scan, scan: Scan, name: str, mask: bool) -> Scan:
    checks.real_values(name, given.data.dtype)
    if given.metadata.get(LOSSY) and not mask:
        raise ValueError(
            f"Lossy compression, such as JPEG's, has changed the values of the {name}. "
            "Save them as PNG or TIFF."
        )
    whole = _fitting_axes(given.data.shape, scan)
    if "c" in given.axes and whole and given.metadata.get(GUESSED_AXES):
        given = as_scan(given, whole)  # What passed for channels is a short axis of the image.
    array = _without_gaps(given.data, given.nodata)
    if "c" in given.axes:
        if given.size("c") > 1 and not mask:
            raise ValueError(
                f"There are {given.size('c')} channels in the {name}. Give one value a pixel."
            )
        planes = list(arrange(array, given.axes, "c" + given.label_axes))
        names, count = given.channel_names, len(planes)
        if count > 1 and (names[-1] == "alpha" if names else count == 4 and given.axes[-1] == "c"):
            opaque = planes.pop() != 0
            planes = [plane * opaque for plane in planes]
        array = np.stack(planes).max(axis=0)
    if given.metadata.get(LOSSY):
        array = array > array.max() / 2
    return given.with_labels(array)


def _by_affines(own: Scan, scan: Scan) -> Laid | None:
    """Axes are swapped and reversed until the corners of both grids meet."""
    assert own.affine is not None and scan.affine is not None
    scale = Length(1.0, own.unit).to(symbol(scan.unit))
    to_image = np.linalg.solve(scan.affine, np.diag([scale] * 3 + [1]) @ own.affine)[:3]
    # Files often store frames as slices, so time may stand in for an axis that space lacks.
    sources, targets = (
        (one.spatial_axes + "t" * (one.size("t") > 1 and "t" not in other.axes))[:3]
        for one, other in ((own, scan), (scan, own))
    )
    array, letters = own.data, {}
    expected = np.zeros((3, 4))
    for column, axis in enumerate(sources):
        row = int(np.abs(to_image[:, column]).argmax())
        if own.size(axis) > 1:
            letters[axis] = targets[row : row + 1]
            expected[row, column] = np.sign(to_image[row, column])
        if expected[row, column] < 0:
            expected[row, 3] = own.size(axis) - 1
            array = np.flip(array, own.axes.index(axis))
    ends = [(0, own.size(axis) - 1) for axis in sources] + [(0,)] * (3 - len(sources))
    corners = np.array(list(product(*ends, [1]))).T
    if cropped := own.metadata.get(CROPPED):
        expected[: len(targets), 3] = np.rint(to_image[: len(targets), 3])
    if np.abs((to_image - expected) @ corners).max() > TOLERANCE:
        return None
    long = [axis for axis in own.axes if own.size(axis) > 1]
    array, names = arrange(array, own.axes, "".join(long)), [letters.get(a, a) for a in long]
    if cropped and set(names) <= set(targets) and len(set(names)) == len(names):
        starts = (expected @ corners).min(axis=1).astype(int).tolist()
        shape = [scan.size(axis) for axis in targets]
        array = _pasted(arrange(array, "".join(names), targets), starts[: len(shape)], shape)
        if array is None:
            return None
        names = [axis for axis in targets if scan.size(axis) > 1]
        array = arrange(array, targets, "".join(names))
    return _arranged(array, names, scan)


def _pasted(array: Array, starts: list[int], shape: list[int]) -> Array | None:
    """Zeros of `shape` with `array` at the indices `starts`, or None if it lies wholly outside."""
    inside, padding = [], []
    for start, length, size in zip(starts, array.shape, shape, strict=True):
        first, stop = max(start, 0), min(start + length, size)
        if first >= stop:
            return None
        inside.append(slice(first - start, stop - start))
        padding.append((first, size - stop))
    return np.pad(array[tuple(inside)], padding)


def _by_names(own: Scan, scan: Scan) -> Laid | None:
    """By the axes' letters, or by their order where the letters are a guess or do not fit."""
    # A file of ours knows its source's order of axes, which an array with no names still has.
    order = own.metadata.get(SOURCE_AXES, "")
    if sorted(order) == sorted(own.axes) and order != own.axes:
        before = replace(own, data=arrange(own.data, own.axes, order), axes=order, affine=None)
        steps = tuple(own.known_step(axis) for axis in before.spatial_axes)
        if laid := _by_names(replace(before, spacing=steps, origin=(), levels=()), scan):
            return laid
    long = [axis for axis in own.axes if own.size(axis) > 1]
    swap = {"z": "t", "t": "z"}
    names = [swap.get(a, a) if scan.size(a) == 1 and swap.get(a) not in long else a for a in long]
    choices = [names]
    for axes in (scan.label_axes, scan.label_axes.replace("t", "")):
        choices.append([axis for axis in axes if scan.size(axis) > 1])
    if any(m.get(GUESSED_AXES) and not m.get(KNOWN_PLANE) for m in (own.metadata, scan.metadata)):
        choices = [*choices[1:], names]
    array = arrange(own.data, own.axes, "".join(long))
    for letters in choices:
        if (laid := _arranged(array, letters, scan)) is not None:
            pairs = zip(long, letters, strict=True)
            return laid if all(_same_steps(own, a, scan, b) for a, b in pairs) else None
    return None


def _arranged(array: Array, letters: list[str], scan: Scan) -> Laid | None:
    """An array whose axes are the image's with these `letters`, in the image's order."""
    axes = scan.label_axes
    if "t" not in letters and scan.size("t") > 1:
        axes = axes.replace("t", "")
    long = {axis: scan.size(axis) for axis in axes if scan.size(axis) > 1}
    if not len(letters) == array.ndim == len(long) or array.shape != tuple(map(long.get, letters)):
        return None
    return Laid(arrange(array, "".join(letters), axes), axes)


def _same_steps(own: Scan, axis: str, scan: Scan, other: str) -> bool:
    """Whether two axes agree in all that both files state. Many programs drop an origin."""
    step, wanted = own.known_step(axis), scan.known_step(other)
    if step is None or wanted is None or not (own.unit and scan.unit):
        return True
    scale = Length(1.0, own.unit).to(symbol(scan.unit))
    if abs(step * scale / wanted - 1) > max(TOLERANCE / scan.size(other), ROUNDING):
        return False
    if not any(own.origin) or scan.affine is not None:
        return True
    start = own.origin[own.spatial_axes.index(axis)] * scale
    return abs(start - scan.origin[scan.spatial_axes.index(other)]) <= TOLERANCE * wanted
