"""Which DICOM frames belong together, and which of several stacks is meant."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..lazy_files import Item, ReadError, SeveralImages, choose_item
from .frames import Frame, read_frames
from .layout import arrange_frames
from .places import AXIAL, SAME_DIRECTION
from .scale import common_scale

Stack = list[Frame]

SCOUT_COSINE = 0.9
"""The cosine between two normals, about 25 degrees, beyond which a picture is no stray slice."""


def choose_stack(files: list[list[Frame]], item: Item) -> Stack:
    """The stack that `item` names, or the only one apart from scouts and screenshots."""
    files = _as_one_series(files)
    stacks = _stacks(files)
    main, *others = stacks
    if item is None and all(_is_scout_or_screenshot(other, main) for other in others):
        return main

    def describe(stack: Stack) -> str:
        name = stack[0].instance.path.name
        return name + (f" and on, {len(stack)} frames" if stack[1:] else "")

    try:
        return choose_item(dict(enumerate(stacks)), item, describe)
    except SeveralImages as error:
        several = f"several images, {_describe_difference(stacks)}"
        raise SeveralImages(str(error).replace("several images", several, 1), error.items) from None


def count_stacks(files: list[list[Frame]]) -> int:
    """How many stacks `choose_stack` offers: 1 if the others are scouts and screenshots."""
    main, *others = _stacks(_as_one_series(files))
    return 1 if all(_is_scout_or_screenshot(other, main) for other in others) else 1 + len(others)


def are_slices(paths: list[Path]) -> bool:
    """Whether the DICOM files of a folder are parts of a scan, rather than a scan each."""
    files, seen = [], set()
    for path in paths:
        try:
            frames = read_frames(path)
        except ReadError:
            continue  # reported when it is read
        if len(frames) == 1 and frames[0].place.position:
            if _stack_key(frames[0]) in seen:
                return True
            seen.add(_stack_key(frames[0]))
        files += [frames] if frames else []
    stacks = _stacks(files)
    if any(stack[0].instance.count > 1 and _spans_files(stack) for stack in stacks):
        return True
    if len(stacks) != 1 or stacks[0][0].instance.count > 1:
        return False
    # Stills at different zooms keep their sizes only if they are taken one by one.
    scales = [frame.scale for frame in stacks[0]]
    return common_scale(scales).calibrated or not any(scale.calibrated for scale in scales)


def _as_one_series(files: list[list[Frame]]) -> list[list[Frame]]:
    """Treat a converter's single frames as one series, though each file has a new UID."""
    if not all(len(frames) == 1 and frames[0].instance.converted for frames in files):
        return files
    if len({frames[0].instance.series for frames in files}) < len(files):
        return files
    return [[frame._replace(instance=replace(frame.instance, series=()))] for (frame,) in files]


def _stack_key(frame: Frame) -> Hashable:
    """Equal for frames that may share a stack. A cine shares it with no other file."""
    instance, place = frame.instance, frame.place
    alone = instance.count > 1 and not (place.position or frame.plane.tile)
    kind = (frame.shape, bool(place.position), place.in_patient, instance.count > 1)
    return instance.patient, instance.series, kind, instance.path if alone else None


def _stacks(files: list[list[Frame]]) -> list[Stack]:
    """Group frames by patient, series, size and orientation. The largest stack comes first."""
    groups = defaultdict(list)
    for frames in files:
        for frame in frames:
            groups[_stack_key(frame)].append(frame)
    parallel = (stack for group in groups.values() for stack in _by_orientation(group))
    return sorted(
        (joined for stack in parallel for joined in _split_unless_grid(stack)),
        key=len,
        reverse=True,
    )


def _by_orientation(frames: list[Frame]) -> list[Stack]:
    """Split frames into stacks of parallel planes."""
    directions = np.array([frame.place.orientation or AXIAL for frame in frames])
    left, stacks = np.arange(len(frames)), []
    while left.size:
        parallel = np.abs(directions[left] - directions[left[0]]).max(axis=1) <= SAME_DIRECTION
        stacks.append([frames[i] for i in left[parallel]])
        left = left[~parallel]
    return stacks


def _split_unless_grid(stack: Stack) -> list[Stack]:
    """Keep multi-frame files as one stack if they form a grid, and else split by file."""
    if stack[0].instance.count == 1 or not _spans_files(stack):
        return [stack]
    try:
        arrange_frames(stack)
    except ValueError:
        files = defaultdict(list)
        for frame in stack:
            files[frame.instance].append(frame)
        return list(files.values())
    return [stack]


def _spans_files(stack: Stack) -> bool:
    return stack[0].instance is not stack[-1].instance


def _is_scout_or_screenshot(other: Stack, main: Stack) -> bool:
    """Whether `other` is one scout or screenshot, and not a frame that `main` would lack."""
    picture, first = other[0], main[0]
    if len(main) == 1 or len(other) > 1 or picture.instance.count > 1:
        return False
    if picture.instance.incidental and not first.instance.incidental:
        return True
    if first.instance.count > 1:
        return True
    if picture.instance.series != first.instance.series:
        return bool(first.place.position)
    oriented = picture.place.orientation and first.place.orientation
    return bool(oriented and abs(picture.place.normal @ first.place.normal) < SCOUT_COSINE)


def _describe_difference(stacks: list[Stack]) -> str:
    """Why stacks are separate, in words that quote no value from the files."""
    firsts = [stack[0] for stack in stacks]
    reasons: dict[str, set[Hashable]] = {
        "of different patients": {frame.instance.patient for frame in firsts},
        "of different series": {frame.instance.series for frame in firsts},
        "of different sizes": {frame.shape for frame in firsts},
        "in planes that are not parallel": {frame.place.orientation for frame in firsts},
    }
    return next((why for why, values in reasons.items() if len(values) > 1), "which form no stack")
