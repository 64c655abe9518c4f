"""Which files of a folder make a stack, and where their names put each of them."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from .formats import split_name
from .lazy_files import Item, choose

SLICE_FORMATS = ("tiff", "picture", "npy")
WORDS = {
    **dict.fromkeys(("t", "tp", "time", "frame"), "t"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "c"),
    **dict.fromkeys(("z", "slice", "plane"), "z"),
}
"""The axis that a number counts along, by the word before it."""
DIGITS = re.compile("([0-9]+)")


@dataclass(frozen=True)
class Stack:
    """Files in C order over some `axes`, which are "?" where their names do not say.

    `numbers` holds, for each axis, those that are in the names.
    """

    files: list[Path]
    axes: str
    numbers: list[list[int]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.numbers))

    def gap(self, axis: int) -> tuple[int, int] | None:
        """The first neighbours that are further apart than others along an axis."""
        pairs = list(pairwise(self.numbers[axis]))
        step = min(after - before for before, after in pairs)
        return next(((a, b) for a, b in pairs if b - a != step), None)


def numbered_files(folder: Path) -> dict[str, list[Path]]:
    """Sets of two or more images whose names differ only in numbers, by a name with # for those."""
    found = defaultdict(list)
    for path in sorted(folder.iterdir()):
        stem, module = split_name(path)
        if module in SLICE_FORMATS and not stem.startswith(".") and path.is_file():
            found[DIGITS.sub("#", stem) + path.name[len(stem) :].lower()].append(path)
    return {name: files for name, files in sorted(found.items()) if len(files) > 1}


def find_stack(folder: Path, item: Item) -> Stack:
    """A folder's numbered files in natural order. `item` counts among several sets, from 0."""
    sets = list(numbered_files(folder).items())
    if item is None and len(sets) == 1:
        item = 0
    name, files = choose(dict(enumerate(sets)), item, lambda one: f"{len(one[1])} of {one[0]}")
    parts = {file: DIGITS.split(split_name(file)[0]) for file in files}
    columns = {
        i: {int(one[i]) for one in parts.values()} for i in range(1, len(parts[files[0]]), 2)
    }
    varying = [i for i, numbers in columns.items() if len(numbers) > 1]
    words = (re.search(r"([a-z]*)[\W_]*$", parts[files[0]][i - 1].lower()) for i in varying)
    axes = "".join(WORDS.get(word[1], "?") if word else "?" for word in words)
    if varying and len(columns[varying[0]]) == len(files):  # any later number is a time or a place
        varying, axes = varying[:1], axes[0]
    places = {tuple(int(one[i]) for i in varying): file for file, one in parts.items()}
    if len(places) < len(files):
        raise ValueError(f"two of its files {name} have the same number")
    if len(axes) > 1 and ("?" in axes or len(set(axes)) < len(axes)):
        raise ValueError(
            f"several numbers vary in its files {name}, and they are not each marked by t, c or z; "
            "put one stack in a folder of its own"
        )
    stack = Stack(
        [places[at] for at in sorted(places)], axes, [sorted(columns[i]) for i in varying]
    )
    if len(files) < math.prod(stack.shape):
        raise ValueError(f"it has {len(files)} files {name}, where {math.prod(stack.shape)} belong")
    return stack
