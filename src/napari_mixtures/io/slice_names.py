"""Which files of a folder make a stack, and where their names put each of them."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from .formats import split_name
from .lazy_files import Item, choose_item

SLICE_FORMATS = ("tiff", "picture", "npy")
WORDS = {
    **dict.fromkeys(("t", "tp", "time", "frame"), "t"),
    **dict.fromkeys(("c", "ch", "channel", "w"), "c"),
    **dict.fromkeys(("z", "slice", "plane"), "z"),
}
"""The axis that a number counts along, by the word before it."""
USUAL_CHANNELS = 8
"""More files than this are taken for channels only if "ch" or "channel" stands alone."""
DIGITS = re.compile("([0-9]+)")


@dataclass(frozen=True)
class Stack:
    """Files in C order over some `axes`, which are "?" where their names do not say.

    `numbers` holds, for each axis, those that are in the names. `guessed` says that the names
    leave some doubt about the axes.
    """

    files: list[Path]
    axes: str
    numbers: list[list[int]]
    guessed: bool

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
    name, files = choose_item(
        dict(enumerate(sets)), item, lambda entry: f"{len(entry[1])} of {entry[0]}"
    )
    parts = {file: DIGITS.split(split_name(file)[0]) for file in files}
    columns = {
        i: {int(pieces[i]) for pieces in parts.values()} for i in range(1, len(parts[files[0]]), 2)
    }
    varying = [i for i, numbers in columns.items() if len(numbers) > 1]
    if varying and len(columns[varying[0]]) == len(files):  # any later number is a time or a place
        varying = varying[:1]
    marks = [_axis_of(parts[files[0]], i, varying, len(columns[i])) for i in varying]
    axes, guessed = "".join(axis for axis, _ in marks), any(unsure for _, unsure in marks)
    places = {tuple(int(pieces[i]) for i in varying): file for file, pieces in parts.items()}
    if len(places) < len(files):
        raise ValueError(f"two of its files {name} have the same number")
    if len(axes) > 1 and ("?" in axes or len(set(axes)) < len(axes)):
        raise ValueError(
            f"several numbers vary in its files {name}, and they are not each marked by t, c or z; "
            "put one stack in a folder of its own"
        )
    stack = Stack(
        [places[at] for at in sorted(places)], axes, [sorted(columns[i]) for i in varying], guessed
    )
    if len(files) < math.prod(stack.shape):
        raise ValueError(f"it has {len(files)} files {name}, where {math.prod(stack.shape)} belong")
    return stack


def _axis_of(parts: list[str], at: int, varying: list[int], count: int) -> tuple[str, bool]:
    """The axis that one number in a name counts along, or "?", and whether that is a guess.

    Parameters
    ----------
    parts : list of str
        The name split into text and numbers, which alternate.
    at : int
        The index of the number in `parts`.
    varying : list of int
        The indices of all numbers that differ between the files.
    count : int
        How many values this number takes.
    """
    before, word, separator = re.findall(r"(?s)^(.*?)([a-z]*)([\W_]*)$", parts[at - 1].lower())[0]
    axis = WORDS.get(word, "?")
    # In T1w_001, A4C_001 and 3T_001, the letters belong to the fixed number before them.
    is_suffix = at > 1 and not before and at - 2 not in varying
    if is_suffix and separator:
        return "?", True
    if len(varying) > 1:
        return axis, False
    if axis == "c" and count > USUAL_CHANNELS and (is_suffix or len(word) == 1):
        return "?", True
    return axis, is_suffix or axis == "?"
