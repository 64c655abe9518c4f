"""Join images of one subject, such as a T1 and a FLAIR scan, as the channels of one scan."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .grid import align_to_image
from .scan import COLOUR, Array, Scan, arrange, as_scan


def join_channels(*images: Any, names: Sequence[str] | None = None) -> Scan:
    """Join images that lie on one grid, such as the contrasts of an MRI, into one scan.

    Parameters
    ----------
    *images : Scan or array
        The first gives the geometry. The others are flipped and transposed onto it by their affines
        or their axes' names, and are never resampled. Each may have several channels.
    names : sequence of str, optional
        One for each channel. By default a channel keeps its name, or else takes its scan's without
        the words that all the scans share.

    Returns
    -------
    Scan
        It is lazy if any image is. Values that were nodata are NaN.

    Raises
    ------
    ValueError
        If an image is on another grid. The message has both geometries.

    Examples
    --------
    >>> t1, flair = (Scan(np.ones((4, 8, 8)), name=f"sub-01_{c}") for c in ("T1w", "FLAIR"))
    >>> scan = join_channels(t1, flair)
    >>> scan.axes, scan.channel_names
    ('zyxc', ('T1w', 'FLAIR'))
    """
    if not images:
        raise ValueError("Give the images to join, as in join_channels(t1, flair).")
    first = as_scan(images[0])
    scans = [first]
    for image in images[1:]:
        is_plain = not isinstance(image, Scan) and np.shape(image) == first.label_shape
        scans.append(replace(first.with_labels(image), name="") if is_plain else as_scan(image))
    planes, found = list[Array](), list[str]()
    for scan, title in zip(scans, short_names([scan.name for scan in scans]), strict=True):
        count = scan.size("c")
        numbered = [f"{title} {i}" if title and count > 1 else title for i in range(count)]
        found += scan.channel_names or numbered
        channels = arrange(scan.data, scan.axes, "c" + scan.label_axes)
        planes += [_on_grid(scan, channels[i], first) for i in range(count)]
    if names is None:
        found = [name or f"channel {i}" for i, name in enumerate(found)]
        is_named = any(scan.name or scan.channel_names for scan in scans)
        names = found if is_named and len(set(found)) == len(found) else ()
    elif isinstance(names, str) or not len(set(names)) == len(names) == len(planes):
        raise ValueError(f"{names=} must be a different name for each of {len(planes)} channels.")
    axes = first.axes if "c" in first.axes else first.axes + "c"
    return replace(
        first,
        data=np.stack(planes, axes.index("c")),
        axes=axes,
        channel_names=tuple(names),
        nodata=None,
        levels=(),
        metadata={key: value for key, value in first.metadata.items() if key != COLOUR},
    )


def short_names(names: Sequence[str]) -> list[str]:
    """Drop the words that all of several names share, so that they are the same for each subject.

    Examples
    --------
    >>> short_names(["sub-01_T1w_brain", "sub-01_T2_FLAIR_brain"]), short_names(["a1", "a1_gfp"])
    (['T1w', 'T2_FLAIR'], ['', 'gfp'])
    """
    words = [re.findall(r"[^_ ]+", name) for name in names]
    shared = set(words[0]).intersection(*words) if len(names) > 1 else set()
    return [
        "_".join(word for word in its_words if word not in shared) if shared else name
        for name, its_words in zip(names, words, strict=True)
    ]


def _on_grid(scan: Scan, channel: Array, target: Scan) -> Array:
    """One `channel` of a scan along the label axes of `target`, with NaN where it is missing."""

    def aligned(values: Array) -> Array:
        what = f"image '{scan.name}'" if scan.name else "further image"
        array, axes = align_to_image(scan.with_labels(values), target, what)
        return np.broadcast_to(arrange(array, axes, target.label_axes), target.label_shape)

    if channel.dtype.kind != "f" and scan.nodata is None:
        return aligned(channel)
    is_known = np.isfinite(channel) & (scan.nodata is None or channel != scan.nodata)
    return np.where(aligned(is_known), aligned(channel), np.float32("nan"))
