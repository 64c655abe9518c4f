"""Burnt-in scale bars and text: thin strokes of exactly one value, whose edges are not blurred.

A saturated object also has one value, but it is not thin and it fades at its edge. What is found is
returned as boxes around whole words, since the letters' own outlines could be read. Boxes are (top,
bottom, left, right), in pixels.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...data.spread import thinned
from ...engine.running import in_parallel
from ..overlay import MIN_LINE_LENGTH

Box = tuple[slice, slice]
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
MAX_CHECKED_RUNS = 1024
"""With more runs in one channel, checking each in the others saves no time."""


@dataclass(frozen=True)
class LetteringTuning:
    """The tuned values of the detection of scale bars and text."""

    min_step: float = 0.25
    """Ink differs from the next pixel by this fraction of the image's range."""
    min_noise_steps: float = 8.0
    """It also differs by this many times the median step between unequal neighbours."""
    max_inks: int = 3
    """So many values are tried as ink."""
    max_ink_fraction: float = 0.05
    """A value that covers more of the image is a class."""
    min_sharpness: float = 0.7
    """One pixel from the ink, the image has made this fraction of its change over three."""
    min_elongation: float = 2.0
    """A stroke's area over its squared thickness. A disc has 0.8, and a square 1."""
    bar_aspect: float = 4.0
    """A scale bar is a solid rectangle that is this many times as long as it is thick."""
    min_bar_length: int = 16
    """In pixels."""
    max_height: tuple[int, float] = (32, 0.08)
    """A letter's greatest height: in pixels, or as a fraction of the image's if that is more. A
    bar's greatest thickness is half of it."""
    margin: int = 2
    """A box extends this many pixels beyond the ink, to take in anti-aliased edges."""


TUNING = LetteringTuning()


def find_lettering(plane: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Return boxes that cover the scale bars and the lines of text in a plane (Y, X)."""
    step = _min_step(plane)
    along_x, along_y = in_parallel(lambda lines: _sharp_runs(lines, step), [plane, plane.T])
    seeds = tuple(np.unique(np.hstack([along_x, along_y[::-1]]), axis=1))
    inks, counts = np.unique(plane[seeds], return_counts=True)
    max_height = max(TUNING.max_height[0], int(TUNING.max_height[1] * min(plane.shape)))
    boxes: list[tuple[int, int, int, int]] = []
    for ink in inks[np.argsort(-counts, kind="stable")[: TUNING.max_inks]]:
        is_ink = plane == ink
        if np.count_nonzero(is_ink) > TUNING.max_ink_fraction * plane.size:
            continue
        components, _ = ndimage.label(is_ink, EIGHT_NEIGHBOURS)
        extents = ndimage.find_objects(components)
        for number in np.unique(components[seeds][is_ink[seeds]]).tolist():
            box = extents[number - 1]
            window = _grown(box, 3, 3)
            shape = components[window] == number
            thickness, length = sorted(span.stop - span.start for span in box)
            is_bar = (
                shape.sum() == thickness * length
                and length >= max(TUNING.bar_aspect * thickness, TUNING.min_bar_length)
                and 2 * thickness <= max_height
            )
            height = box[0].stop - box[0].start
            is_letter = not is_bar and height <= max_height and _is_stroke(shape)
            if not (is_bar or is_letter) or not _is_sharp(plane[window], shape, ink, step):
                continue
            reach = (2 * max_height, length) if is_bar else (height // 2 + 2, 3 * height)
            letters = _letters_in(plane, _grown(box, *reach), ink, max_height)
            if is_bar or any(_is_level_with(box, letter) for letter in letters):
                lines = [[box], *_lines(letters)] if is_bar else [[box, *letters]]
                boxes += map(_bounding_box, lines)
    return boxes


def has_runs(planes: np.ndarray) -> bool:
    """Whether `MIN_LINE_LENGTH` pixels in a row or column are equal in all planes (C, Y, X).

    The later planes are read only where the first has a run, which noise seldom has.
    """
    first = np.ascontiguousarray(planes[0])

    def in_rows(lines: np.ndarray, channels: np.ndarray) -> bool:
        runs = _equal_runs(lines)
        if not 0 < (count := int(np.count_nonzero(runs))) <= MAX_CHECKED_RUNS:
            return count > 0
        rows, columns = _indices(runs)
        values = channels[:, rows, columns + np.c_[:MIN_LINE_LENGTH]]
        return bool((values == values[:, :1]).all(axis=(0, 1)).any())

    directions = (first, planes), (first.T, planes.swapaxes(1, 2))
    return any(in_parallel(lambda arrays: in_rows(*arrays), directions))


def _indices(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows and columns of a mask's pixels. For a few, this is far quicker than `np.nonzero`."""
    if mask.flags.f_contiguous:
        return np.divmod(np.flatnonzero(mask.T), len(mask))[::-1]
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def _equal_runs(plane: np.ndarray) -> np.ndarray:
    """Mark the start of each run of `MIN_LINE_LENGTH` equal pixels in the rows of a plane."""
    return _runs(plane[:, 1:] == plane[:, :-1], MIN_LINE_LENGTH - 1)


def _runs(mask: np.ndarray, length: int) -> np.ndarray:
    """Mark the start of each run of this `length` in a mask's rows, which get that much shorter."""
    found = 1
    while step := min(found, length - found):
        mask, found = mask[:, step:] & mask[:, :-step], found + step
    return mask


def _min_step(plane: np.ndarray) -> float:
    """The least difference between ink and the pixel beside it, in image units."""
    rows = plane[:: 1 + plane.size // 2**17]
    steps = np.abs(np.diff(rows, axis=1))
    noise = np.median(thinned(steps[steps > 0], 2**12)) if steps.any() else np.inf
    value_range = np.ptp(np.quantile(thinned(rows.ravel()), [0.001, 0.999]))
    return float(max(TUNING.min_step * value_range, TUNING.min_noise_steps * noise))


def _sharp_runs(plane: np.ndarray, step: float) -> np.ndarray:
    """The first pixels (2, N) of the equal runs that are a `step` from an adjacent row."""
    runs = _equal_runs(plane)
    if np.count_nonzero(runs) > runs.size / 100:  # Leave out the insides of constant regions.
        same = (plane[1:] == plane[:-1])[:, : runs.shape[1]]
        runs[1:-1] &= ~(same[1:] & same[:-1])
    rows, columns = _indices(runs)
    along, is_sharp = columns + np.c_[:MIN_LINE_LENGTH], np.zeros(len(rows), bool)
    for beside in (np.maximum(rows - 1, 0), np.minimum(rows + 1, len(plane) - 1)):
        is_sharp |= (np.abs(plane[beside, along] - plane[rows, columns]) > step).all(axis=0)
    return np.array([rows, columns])[:, is_sharp]


def _is_stroke(shape: np.ndarray) -> bool:
    """Whether a mask is much longer than it is thick."""
    thickness = 2 * ndimage.distance_transform_edt(np.pad(shape, 1)).max() - 1
    return bool(shape.sum() >= TUNING.min_elongation * thickness**2)


def _is_sharp(values: np.ndarray, shape: np.ndarray, ink: float, step: float) -> bool:
    """Whether the `values` around a `shape` of ink fall away at once, by at least a `step`."""
    distances = ndimage.distance_transform_cdt(~shape)
    near, far = (np.abs(values[distances == ring] - ink) for ring in (1, 3))
    return bool(far.size and np.median(near) > max(step, TUNING.min_sharpness * np.median(far)))


def _letters_in(plane: np.ndarray, window: Box, ink: float, max_height: int) -> list[Box]:
    """The extents of the thin strokes in a window that are nearer the `ink` than the background."""
    distances = np.abs(plane[window] - ink)
    contrast = np.median(distances)
    components, _ = ndimage.label(distances < contrast / 2, EIGHT_NEIGHBOURS)
    letters = []
    for number, box in enumerate(ndimage.find_objects(components), 1):
        if not MIN_LINE_LENGTH <= box[0].stop - box[0].start <= max_height:
            continue
        around = _grown(box, 1, 1)
        steps = np.abs(np.diff(distances[around], axis=1))
        if steps.max(initial=0) > contrast / 2 and _is_stroke(components[box] == number):
            rows, columns = (
                slice(outer.start + span.start, outer.start + span.stop)
                for outer, span in zip(window, box, strict=True)
            )
            letters.append((rows, columns))
    return letters


def _lines(letters: list[Box]) -> list[list[Box]]:
    """For each letter that has any, the others beside it: within three heights, on its rows."""
    lines = []
    for rows, columns in letters:
        _, reach = _grown((rows, columns), 0, 3 * (rows.stop - rows.start))
        line = [box for box in letters if _overlap(box[0], rows) and _overlap(box[1], reach)]
        if len(line) > 1:
            lines.append(line)
    return lines


def _is_level_with(first: Box, second: Box) -> bool:
    """Whether two letters stand side by side, with the same top and baseline to within a pixel."""
    offsets = first[0].start - second[0].start, first[0].stop - second[0].stop
    return max(map(abs, offsets)) <= 1 and not _overlap(first[1], second[1])


def _overlap(first: slice, second: slice) -> bool:
    return bool(first.start < second.stop and second.start < first.stop)


def _grown(box: Box, rows: int, columns: int) -> Box:
    return (
        slice(max(box[0].start - rows, 0), box[0].stop + rows),
        slice(max(box[1].start - columns, 0), box[1].stop + columns),
    )


def _bounding_box(boxes: list[Box]) -> tuple[int, int, int, int]:
    rows, columns = zip(*(_grown(box, TUNING.margin, TUNING.margin) for box in boxes), strict=True)
    return (
        min(span.start for span in rows),
        max(span.stop for span in rows),
        min(span.start for span in columns),
        max(span.stop for span in columns),
    )
