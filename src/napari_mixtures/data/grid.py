"""Align a mask, strokes or labels with an image's pixel grid, by transposing and flipping.

Nothing is resampled. Every interface aligns through `align_to_image`, so two arrays are never
paired by index when their files give them different geometries.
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
"""The largest distance, in pixels, between the corners of two grids that count as the same."""
ROUNDING = 1e-3
"""The relative error allowed in a pixel size, since files store it with few digits."""


class AlignedArray(NamedTuple):
    """An `array` on an image's grid, and its `axes`. Without t, it applies to every frame."""

    array: Array
    axes: str


def align_to_image(
    given: Any, scan: Scan, name: str = "labels", *, mask: bool = False
) -> AlignedArray:
    """Transpose and flip labels or a mask onto an image's pixel grid. Lazy data stays lazy.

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
    AlignedArray
        The values, with 0 in place of NaN, nodata and masked values.

    Raises
    ------
    ValueError
        If `given` is on another grid. The message has both geometries.
    """
    if not isinstance(given, Scan):
        array = as_array(given)
        checks.real_values(name, array.dtype)
        if axes := _axes_with_shape(array.shape, scan):
            return AlignedArray(_fill_missing(array, None), axes)
        raise ValueError(
            f"The shape of the {name} is {array.shape}, but the image's pixels have shape "
            f"{scan.label_shape} ({scan.label_axes}). Put both on the same grid."
        )
    labels = _single_channel(given, scan, name, mask)
    align = _align_by_axes if labels.affine is None or scan.affine is None else _align_by_affines
    aligned = align(labels, scan)
    if aligned is None:
        raise ValueError(
            f"The grid of the {name} ({_describe_grid(labels)}) is not the image's "
            f"({_describe_grid(scan)}). "
            "Resample one of them, so that both are on the same grid."
        )
    return aligned


def align_as_stored(given: Any, stored: Scan, scan: Scan, name: str) -> Any:
    """Align an annotation by the geometry in the image's file, which the user has overridden.

    A mask that was drawn on a file has that file's geometry, even if that is wrong.

    Parameters
    ----------
    given : array, Scan or None
        The annotation.
    stored : Scan
        The image as it was read.
    scan : Scan
        The same image with corrected axes, spacing or unit.
    name : str
        The kind of annotation, such as "mask" or "strokes".

    Returns
    -------
    array, Scan or None
        A plain array on the grid of `scan`, if `given` is a scan that aligns with `stored`.
        Otherwise `given`, for `align_to_image` to accept or refuse.
    """
    if scan is stored or not isinstance(given, Scan):
        return given
    if given.axes == stored.axes and given.data.shape == scan.label_shape and "c" in given.axes:
        # The image's file mislabels an axis as channels, and the mask's file does the same.
        given = as_scan(given, scan.label_axes)
    guessed = stored.metadata.get(GUESSED_AXES) and not scan.metadata.get(GUESSED_AXES)
    if guessed or stored.axes.find("c") != scan.axes.find("c"):
        stored = as_scan(stored, scan.axes)
    with suppress(ValueError):
        return align_to_image(
            align_to_image(given, stored, name, mask=name == "mask").array, scan, name
        ).array
    return given


def _describe_grid(scan: Scan) -> str:
    """A scan's shape, axes, spacing and position as text, for an error message."""
    steps = " x ".join("?" if step is None else f"{step:.6g}" for step in scan.spacing)
    text = f"shape {scan.label_shape}, axes {scan.label_axes}, spacing {steps} {scan.unit or ''}"
    if scan.affine is not None:
        return f"{text.rstrip()}, affine {(scan.affine[:3].round(4) + 0).tolist()}"
    return f"{text.rstrip()}, origin {scan.origin}" if any(scan.origin) else text.rstrip()


def _axes_with_shape(shape: tuple[int, ...], scan: Scan) -> str | None:
    """The image's axes without c, or without c and t, if they have this shape. Otherwise None."""
    for axes in (scan.label_axes, scan.label_axes.replace("t", "")):
        if shape == tuple(scan.size(axis) for axis in axes):
            return axes
    return None


def _fill_missing(array: Array, nodata: float | None) -> Array:
    """Replace NaN, infinite and `nodata` values with 0."""
    if array.dtype.kind == "f":
        array = np.where(np.isfinite(array), array, array.dtype.type(0))
    return array if nodata is None else array * (array != nodata)


def _single_channel(given: Scan, scan: Scan, name: str, mask: bool) -> Scan:
    """Reduce an annotation to a scan without channels or missing values.

    A colour mask becomes the maximum over its channels, and 0 where it is transparent. A mask with
    lossy compression is thresholded at half its maximum. Labels may be neither.
    """
    checks.real_values(name, given.data.dtype)
    if given.metadata.get(LOSSY) and not mask:
        raise ValueError(
            f"Lossy compression, such as JPEG's, has changed the values of the {name}. "
            "Save them as PNG or TIFF."
        )
    image_axes = _axes_with_shape(given.data.shape, scan)
    if "c" in given.axes and image_axes and given.metadata.get(GUESSED_AXES):
        given = as_scan(given, image_axes)  # The axis that was guessed to be channels is spatial.
    array = _fill_missing(given.data, given.nodata)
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


def _align_by_affines(labels: Scan, scan: Scan) -> AlignedArray | None:
    """Find the transposition and flips that map `labels` onto `scan` in world coordinates.

    Returns None if a corner is then off by more than `TOLERANCE`.
    """
    assert labels.affine is not None and scan.affine is not None
    scale = Length(1.0, labels.unit).to(symbol(scan.unit))
    to_image = np.linalg.solve(scan.affine, np.diag([scale] * 3 + [1]) @ labels.affine)[:3]
    sources, targets = _affine_axes(labels, scan), _affine_axes(scan, labels)
    array, letters = labels.data, {}
    expected = np.zeros((3, 4))
    for column, axis in enumerate(sources):
        row = int(np.abs(to_image[:, column]).argmax())
        if labels.size(axis) > 1:
            letters[axis] = targets[row : row + 1]
            expected[row, column] = np.sign(to_image[row, column])
        if expected[row, column] < 0:
            expected[row, 3] = labels.size(axis) - 1
            array = np.flip(array, labels.axes.index(axis))
    ends = [(0, labels.size(axis) - 1) for axis in sources] + [(0,)] * (3 - len(sources))
    corners = np.array(list(product(*ends, [1]))).T
    if cropped := labels.metadata.get(CROPPED):
        expected[: len(targets), 3] = np.rint(to_image[: len(targets), 3])
    if np.abs((to_image - expected) @ corners).max() > TOLERANCE:
        return None
    long_axes = [axis for axis in labels.axes if labels.size(axis) > 1]
    array, names = (
        arrange(array, labels.axes, "".join(long_axes)),
        [letters.get(a, a) for a in long_axes],
    )
    if cropped and set(names) <= set(targets) and len(set(names)) == len(names):
        starts = (expected @ corners).min(axis=1).astype(int).tolist()
        shape = [scan.size(axis) for axis in targets]
        array = _paste(arrange(array, "".join(names), targets), starts[: len(shape)], shape)
        if array is None:
            return None
        names = [axis for axis in targets if scan.size(axis) > 1]
        array = arrange(array, targets, "".join(names))
    return _transpose_to_image(array, names, scan)


def _affine_axes(scan: Scan, other: Scan) -> str:
    """The axes that the columns of a scan's affine stand for, when it is compared with another.

    Files often store frames as slices, so t takes a spare column if `other` has no t axis.
    """
    if scan.size("t") > 1 and "t" not in other.axes:
        return (scan.spatial_axes + "t")[:3]
    return scan.spatial_axes


def _paste(array: Array, starts: list[int], shape: list[int]) -> Array | None:
    """Paste `array` into zeros of `shape` at the offsets `starts`. None if they do not overlap."""
    inside, padding = [], []
    for start, length, size in zip(starts, array.shape, shape, strict=True):
        first, stop = max(start, 0), min(start + length, size)
        if first >= stop:
            return None
        inside.append(slice(first - start, stop - start))
        padding.append((first, size - stop))
    return np.pad(array[tuple(inside)], padding)


def _align_by_axes(labels: Scan, scan: Scan) -> AlignedArray | None:
    """Match axes by letter, or by position where the letters are guessed or do not fit.

    A z axis may match a t axis. Returns None if the shapes, spacings or origins disagree.
    """
    # `write` reorders axes and records their original order, which a plain image still has.
    order = labels.metadata.get(SOURCE_AXES, "")
    if sorted(order) == sorted(labels.axes) and order != labels.axes:
        original = replace(
            labels, data=arrange(labels.data, labels.axes, order), axes=order, affine=None
        )
        steps = tuple(labels.known_step(axis) for axis in original.spatial_axes)
        if aligned := _align_by_axes(replace(original, spacing=steps, origin=(), levels=()), scan):
            return aligned
    long_axes = [axis for axis in labels.axes if labels.size(axis) > 1]
    swap = {"z": "t", "t": "z"}
    names = [
        swap.get(a, a) if scan.size(a) == 1 and swap.get(a) not in long_axes else a
        for a in long_axes
    ]
    candidates = [names]
    for axes in (scan.label_axes, scan.label_axes.replace("t", "")):
        candidates.append([axis for axis in axes if scan.size(axis) > 1])
    if any(
        m.get(GUESSED_AXES) and not m.get(KNOWN_PLANE) for m in (labels.metadata, scan.metadata)
    ):
        candidates = [*candidates[1:], names]
    array = arrange(labels.data, labels.axes, "".join(long_axes))
    for letters in candidates:
        if (aligned := _transpose_to_image(array, letters, scan)) is not None:
            pairs = zip(long_axes, letters, strict=True)
            return aligned if all(_same_geometry(labels, a, scan, b) for a, b in pairs) else None
    return None


def _transpose_to_image(array: Array, letters: list[str], scan: Scan) -> AlignedArray | None:
    """Transpose an array into the image's order of axes, or return None if the shapes differ.

    `letters` names the image's axis for each of the array's, all of which are longer than 1.
    """
    axes = scan.label_axes
    if "t" not in letters and scan.size("t") > 1:
        axes = axes.replace("t", "")
    long_axes = {axis: scan.size(axis) for axis in axes if scan.size(axis) > 1}
    if not len(letters) == array.ndim == len(long_axes) or array.shape != tuple(
        map(long_axes.get, letters)
    ):
        return None
    return AlignedArray(arrange(array, "".join(letters), axes), axes)


def _same_geometry(labels: Scan, axis: str, scan: Scan, other: str) -> bool:
    """Whether `axis` of `labels` and `other` of `scan` agree in spacing and origin.

    Only what both files state is compared. An origin of 0 counts as unstated, since many programs
    drop the origin.
    """
    step, wanted = labels.known_step(axis), scan.known_step(other)
    if step is None or wanted is None or not (labels.unit and scan.unit):
        return True
    scale = Length(1.0, labels.unit).to(symbol(scan.unit))
    if abs(step * scale / wanted - 1) > max(TOLERANCE / scan.size(other), ROUNDING):
        return False
    if not any(labels.origin) or scan.affine is not None:
        return True
    start = labels.origin[labels.spatial_axes.index(axis)] * scale
    return abs(start - scan.origin[scan.spatial_axes.index(other)]) <= TOLERANCE * wanted
