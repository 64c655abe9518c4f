"""A folder of numbered pictures, TIFF files or arrays, as one stack."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data.scan import COLOUR, GUESSED_AXES, LOSSY, SCALE_DOUBT, Scan
from .axes import GUESSED_STACK
from .formats import reader_of, split_name
from .lazy_files import Box, FileSnapshot, Item, box_shape, lazy_array, reading
from .palette import wants_indices
from .slice_names import Stack, find_stack, numbered_files


def read(path: Path, item: Item) -> Scan:
    """Stack a folder's numbered files. `item` is a set's number, "indices" or "colours"."""
    palette = item if item in ("indices", "colours") else None
    stack = find_stack(path, None if palette else item)
    middle = stack.files[len(stack.files) // 2]
    module = str(split_name(middle)[1])
    reader = reader_of(module)
    sources = [FileSnapshot.of(file) for file in stack.files]
    headers = {}
    for file in stack.files:
        with reading(file):
            header = headers[file] = reader.slice_header(file)
        if header.whole_stack:
            return reader.read(file, palette)
        if header.kind != headers[stack.files[0]].kind:
            raise ValueError(
                f"its files are no stack: {stack.files[0].name} is {headers[stack.files[0]].kind}, "
                f"but {file.name} is {header.kind}"
            )
    with reading(middle):
        if headers[middle].palette and not palette:  # A blank slice alone would pass for labels.
            indices = _compute(reader.read(middle, "indices").data)
            palette = "indices" if wants_indices(indices, None) else "colours"
        template = reader.read(middle, palette)

    axes, notes = _axes(stack, template)
    shape = (*stack.shape, *template.data.shape)
    read_box = partial(_read_box, module, sources, stack.shape, palette, template.data.shape)
    chunks = (*[1] * len(axes), *template.data.chunksize)
    spacing, origin, affine = template.spacing, template.origin, template.affine
    if "z" in axes:
        spacing, origin, affine = (None if template.unit else 1.0, *spacing), (0.0, *origin), None
    return replace(
        template,
        data=lazy_array(path, read_box, shape, template.data.dtype, chunks, stack.files),
        axes=axes + template.axes,
        spacing=spacing,
        origin=origin,
        affine=affine,
        channel_names=() if "c" in axes else template.channel_names,
        levels=(),
        metadata={
            key: template.metadata[key]
            for key in (COLOUR, LOSSY, SCALE_DOUBT)
            if key in template.metadata
        }
        | notes,
    )


def list_items(path: Path) -> list[int]:
    """The number of each set of numbered files."""
    return list(range(len(numbered_files(path))))


def _axes(stack: Stack, template: Scan) -> tuple[str, dict[str, Any]]:
    """The letters of the axes that the files lie along, and the scan's metadata about them."""
    axes, notes = stack.axes, dict[str, Any]()
    if stack.guessed or (template.data.ndim > 2 and template.metadata.get(GUESSED_AXES)):
        notes |= GUESSED_STACK if split_name(stack.files[0])[1] != "npy" else {GUESSED_AXES: True}
    if axes == "?":
        axes = "t" if "z" in template.axes else "z"
    if "z" in axes and (gap := stack.gap(axes.index("z"))):
        doubt = f"slices are missing between numbers {gap[0]} and {gap[1]}"
        if "t" in axes:
            raise ValueError(doubt)
        axes = axes.replace("z", "t")  # so that no volume is measured across the gap
        notes[SCALE_DOUBT] = f"The files are read as frames, since {doubt}."
    if both := set(axes) & set(template.axes):
        raise ValueError(f"its files are numbered along {both.pop()}, which each has already")
    return axes, notes


def _compute(data: Any) -> np.ndarray:
    return data.compute(scheduler="sync", callbacks=[])


def _read_box(
    module: str,
    sources: Sequence[FileSnapshot],
    grid: tuple[int, ...],
    palette: Item,
    shape: tuple[int, ...],
    box: Box,
) -> np.ndarray:
    """Read a box of the stack. `grid` is the shape of the files, and `shape` that of one file."""
    reader, blocks = reader_of(module), []
    outer, inner = box[: len(grid)], box[len(grid) :]
    for place in np.ndindex(box_shape(outer)):
        index = [part.start + i for part, i in zip(outer, place, strict=True)]
        source = sources[np.ravel_multi_index(index, grid)]
        with reading(source.path):
            source.check()
            if module == "picture":  # which `read` would decode twice
                data = reader.decode(source.path, palette)[0]
            else:
                data = reader.read(source.path, palette).data
            if data.shape != shape:
                raise ValueError(f"its shape is {data.shape}, and its stack's planes have {shape}")
            blocks.append(data[inner] if module == "picture" else _compute(data[inner]))
    return np.stack(blocks).reshape(box_shape(box))
