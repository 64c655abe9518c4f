"""3D Slicer's segmentations (.seg.nrrd) as label images.

Slicer may crop the file to its segments' bounding box, and stores segments that overlap in
separate layers along a fourth axis.

References
----------
.. [1] 3D Slicer developer guide, "Segmentation labelmap file format (.seg.nrrd)".
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np

from ...data.grid import TOLERANCE, align_to_image
from ...data.scan import CROPPED, Scan, arrange
from ...data.tissue_class import TissueClass
from ..lazy_files import Item, choose_item


@dataclass(frozen=True)
class Segment:
    """The voxels that have `value` in a `layer` of the file, and the class they are read as."""

    layer: int
    value: int
    tissue_class: TissueClass


def list_segments(header: Mapping[str, Any]) -> list[Segment]:
    """The segments that a NRRD header describes, in its order. An ordinary image has none.

    A segment's class ID is its stored value. If layers reuse a value, all segments are numbered
    from 1 instead.
    """
    stored_as = (header.get(f"Segmentation_{key}Representation") for key in ("Source", "Master"))
    if "Fractional labelmap" in stored_as:
        return []
    matches = (re.fullmatch(r"Segment(\d+)_(ID|Name|LabelValue)", key) for key in header)
    numbers = sorted({int(match[1]) for match in matches if match})
    # Before Slicer 4.11, each segment had a layer to itself, and neither field was written.
    shares_layer = len(header["sizes"]) < 4
    layers = [int(header.get(f"Segment{n}_Layer", 0 if shares_layer else n)) for n in numbers]
    values = [int(header.get(f"Segment{n}_LabelValue", 1)) for n in numbers]
    distinct = len(set(values)) == len(values) and min(values, default=1) > 0
    class_ids = values if distinct else range(1, len(values) + 1)
    return [
        Segment(layer, value, _tissue_class(header, number, class_id))
        for number, layer, value, class_id in zip(numbers, layers, values, class_ids, strict=True)
    ]


def as_labels(
    stored: Scan, segments: Sequence[Segment], header: Mapping[str, Any], item: Item
) -> Scan:
    """Merge a segmentation's layers into one label image, in which the later segment is on top.

    Parameters
    ----------
    stored : Scan
        The file's voxels, with any layers as channels.
    segments : sequence of Segment
    header : mapping
        The NRRD header.
    item : int, str or None
        One segment to read alone, by name or by number from 0.

    Returns
    -------
    Scan
        Marked as `CROPPED`, and padded to the reference image's grid if the header gives that.
    """
    if stored.data.size == 1:
        raise ValueError("it is a 3D Slicer segmentation in which nothing is segmented")
    if max(segment.layer for segment in segments) >= stored.size("c"):
        raise ValueError(f"it is damaged: its segments lie in more than {stored.size('c')} layers")
    if item is not None:
        named = [segment for segment in segments if segment.tissue_class.name == item]
        segments = named or [choose_item(dict(enumerate(segments)), item, _segment_name)]
    layers = arrange(stored.data, stored.axes, "c" + stored.label_axes)
    if item is None and len(layers) == 1:
        merged = layers[0]
    else:
        dtype = np.min_scalar_type(max(segment.tissue_class.id for segment in segments))
        merge = partial(_merge_layers, tuple(segments), dtype)
        merged = layers.rechunk({0: -1}).map_blocks(merge, drop_axis=0, dtype=dtype)
    labels = replace(stored.with_labels(merged), metadata={CROPPED: True})
    return _padded_to_reference(labels, header)


def _segment_name(segment: Segment) -> str:
    return segment.tissue_class.name


def _tissue_class(header: Mapping[str, Any], number: int, class_id: int) -> TissueClass:
    default = TissueClass.numbered(class_id)
    rgb = np.array(header.get(f"Segment{number}_Color", "").split(), float)  # from 0 to 1
    colour = "#" + np.rint(255 * rgb.clip(0, 1)).astype(np.uint8).tobytes().hex()
    name = header.get(f"Segment{number}_Name") or default.name
    return TissueClass(class_id, name, colour if len(rgb) == 3 else default.colour)


def _merge_layers(segments: Sequence[Segment], dtype: np.dtype, layers: np.ndarray) -> np.ndarray:
    """From layers of shape (L, ...) to class IDs of shape (...)."""
    labels = np.zeros(layers.shape[1:], dtype)
    for segment in segments:
        labels[layers[segment.layer] == segment.value] = segment.tissue_class.id
    return labels


def _padded_to_reference(labels: Scan, header: Mapping[str, Any]) -> Scan:
    """The labels on the grid of the volume they were drawn on, if they lie wholly on that grid."""
    reference = _reference_grid(header)
    if reference is None or reference.affine is None or labels.affine is None:
        return labels
    ends = [(0, labels.size(axis) - 1) for axis in labels.spatial_axes.ljust(3)]
    corners = np.array(list(product(*ends, [1]))).T
    with suppress(ValueError):  # an oversampled segmentation has a grid of its own
        indices = np.linalg.solve(reference.affine, labels.affine @ corners)[:3].T
        last = np.subtract(reference.data.shape, 1)
        if ((indices >= -TOLERANCE) & (indices <= last + TOLERANCE)).all():
            return replace(reference, data=align_to_image(labels, reference).array)
    return labels


def _reference_grid(header: Mapping[str, Any]) -> Scan | None:
    """The grid in the header's "Reference image geometry", if that is a volume's.

    Its 22 numbers are the 4 x 4 matrix from (i, j, k) to RAS in mm, and then the first and last
    index along i, j and k.
    """
    parameters = header.get("Segmentation_ConversionParameters", "")
    found = re.search(r"Reference image geometry\|([^|]*)\|", parameters)
    numbers = np.array(found[1].replace(";", " ").split() if found else [], float)
    if len(numbers) != 22:
        return None
    matrix, (first, last) = numbers[:16].reshape(4, 4), numbers[16:].reshape(3, 2).T
    if (last <= first).any():
        return None
    matrix[:3, 3] += matrix[:3, :3] @ first
    affine = matrix[:, [2, 1, 0, 3]]
    spacing = tuple(float(f"{step:.12g}") for step in np.linalg.norm(affine[:3, :3], axis=0))
    voxels = da.empty((last - first + 1).astype(int)[::-1].tolist(), chunks=-1)
    return Scan(voxels, "zyx", spacing, "mm", affine=affine, metadata={CROPPED: True})
