"""`compare`: score mixtures of several families and sizes against an image's histogram."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from ..data import checks
from ..data.block import Block
from ..data.progress import Progress, part
from ..data.scan import Array, Scan, Spacing, arrange, as_scan
from ..engine.running import compute
from ..engine.tiles import NamedArray
from ..mixture.em import Problem
from ..mixture.families import FAMILIES
from ..mixture.goodness import Goodness
from ..mixture.starts import incremental_fits
from ..prepare.api import prepare
from ..prepare.channel_choice import choose_channels
from ..prepare.source import Source, on_grid
from .result import Comparison, channel_samples

COMPONENTS = range(1, 8)
"""The numbers of components that are tried by default."""
MIN_PIXELS = 100
"""A region or frame with fewer pixels is skipped."""


class SeveralChannelsError(ValueError):
    """The image has channels that differ, and none was picked."""


def compare(
    image: Any,
    *,
    families: str | Iterable[str] | None = None,
    components: int | Iterable[int] = COMPONENTS,
    regions: Any = None,
    frames: int | str | None = None,
    channel: int | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Fit mixtures of each family and size to an image's histogram, and score each fit.

    Only a bounded sample of each region or frame is read.

    Parameters
    ----------
    image : array or Scan
    families : str or iterable of str, optional
        By default, all that suit the values.
    components : int or iterable of int, default 1 to 7
        The numbers of components to try.
    regions : array or Scan, optional
        Integer labels on the image's grid. Each region but 0 is fitted alone.
    frames : int or "all", optional
        How many evenly spread frames to fit, each alone. Without a `t` axis, slices are used.
    channel : int, optional
        The index of the channel to use. It is needed if the channels differ.
    axes, spacing, mask, padding, seed, progress
        As in `segment`.

    Returns
    -------
    Comparison
    """
    names = None if families is None else _listed("families", families)
    names = names and [checks.choice("families", name, FAMILIES) for name in names]
    counts = sorted(
        checks.whole_number("components", count, 1, checks.MAX_CLASSES)
        for count in _listed("components", components)
    )
    seed = checks.whole_number("seed", seed, 0)
    if regions is not None and frames is not None:
        raise ValueError(f"Give regions or {frames=}, not both. A mask can go with either.")
    scan = as_scan(image, axes, spacing)
    if regions is not None:
        labels = _labels(regions, Source.of(scan, mask))
        mask = labels.array != 0
    survey = prepare(scan, mask=mask, padding=padding, classes=1, seed=seed)
    source = survey.source
    channel = _channel(survey.sample, channel)

    by, parts = "image", iter([(0, survey.sample)])
    total = 1
    if regions is not None:
        ids = _ids(labels)
        masked = ((source.scan, labels.array == i) for i in ids)
        by, total, parts = "region", len(ids), _sampled(ids, masked, padding, seed)
    elif frames is not None:
        axis, ids = _frame_indices(source, frames)
        by, total = "frame", len(ids)
        parts = _sampled(ids, (_frame(source, axis, i) for i in ids), padding, seed)

    samples, skipped = {}, []
    for done, (key, sample) in enumerate(parts):
        part(progress, 0, 0.1)(done / total)
        values = channel_samples(sample, channel)
        if values.weights.sum() < MIN_PIXELS or len(values) <= counts[-1]:
            skipped.append(key)
        else:
            samples[key] = values
    if not samples:
        raise ValueError(
            f"No {by} has the {MIN_PIXELS} pixels and {counts[-1] + 1} different values that a "
            f"comparison of up to {counts[-1]} components needs. Use more pixels or fewer "
            "components."
        )
    signed = min(values.x.min() for values in samples.values()) < 0
    names = names or [name for name, family in FAMILIES.items() if not (signed and family.positive)]
    problems = {
        (key, name): Problem.of(values, FAMILIES[name], counts[-1])
        for key, values in samples.items()
        for name in names
    }

    rows, densities = [], {}
    for done, ((key, name), problem) in enumerate(problems.items()):
        for count, density in enumerate(incremental_fits(problem, counts[-1], seed), 1):
            part(progress, 0.1, 1)((done + count / counts[-1]) / len(problems))
            if count in counts:
                densities[key, name, count] = density
                pixels = int(problem.samples.weights.sum())
                row = {by: key, "family": name, "components": count, "pixels": pixels}
                rows.append(row | asdict(Goodness.of(problem, density)))
    table = pd.DataFrame(rows).drop(columns="image", errors="ignore")
    return Comparison(table, by, tuple(skipped), samples, densities, survey, channel, seed)


def _listed(name: str, given: Any) -> list[Any]:
    """One item or an iterable as a list without repeats. An empty one raises a `ValueError`."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(dict.fromkeys(given)) if several else [given]
    if not items:
        raise ValueError(f"{name}={given!r} is empty. Name at least one, or leave it out.")
    return items


def _channel(sample: Block, channel: int | None) -> int:
    """The channel asked for, or the only one that is neither constant nor a copy."""
    used = choose_channels(sample, 1)[0].used
    if channel is not None:
        return checks.whole_number("channel", channel, 0, len(sample.values) - 1)
    if len(used) > 1:
        raise SeveralChannelsError(
            f"Models are compared on one channel, but the image has {len(used)} that differ. "
            f"Pick one, such as channel={used[0]}."
        )
    return used[0]


def _labels(regions: Any, source: Source) -> NamedArray:
    """The regions on the scan's grid, and 0 outside its mask."""
    labels = on_grid("regions", regions, source.scan)
    if labels.array.dtype.kind == "f":
        ids = da.asarray(labels.array).map_blocks(_round_labels, meta=np.empty(0, np.int64))
        labels = NamedArray(ids if source.scan.lazy else compute(ids)[0], labels.axes)
    if source.mask is None:
        return labels
    axes = max(labels.axes, source.mask.axes, key=len)
    ids_array, mask = (arrange(named.array, named.axes, axes) for named in (labels, source.mask))
    return NamedArray(ids_array * (mask != 0), axes)


def _round_labels(labels: np.ndarray) -> np.ndarray:
    """Round float labels to int64. Raises `ValueError` if any is far from an integer."""
    if (np.abs(labels - (ids := np.rint(labels))) > checks.LABEL_ROUNDING).any():
        raise ValueError("regions must be integer labels, but some are fractions.")
    return ids.astype(np.int64)


def _ids(labels: NamedArray) -> list[int]:
    """The labels other than 0, rising."""
    (labels_found,) = compute(da.unique(da.asarray(labels.array)))
    return [int(label) for label in labels_found if label != 0]


def _frame_indices(source: Source, frames: int | str) -> tuple[str, list[int]]:
    """The axis "t" or "z" that frames lie along, and the indices of those to fit."""
    scan = source.scan
    axis = "t" if scan.size("t") > 1 else "z"
    length = scan.size(axis)
    if length == 1:
        raise ValueError(f"{frames=} needs several frames or slices, but axes={scan.axes!r}.")
    count = length if frames == "all" else min(checks.whole_number("frames", frames, 1), length)
    return axis, ((np.arange(count) + 0.5) * length / count).astype(int).tolist()


def _frame(source: Source, axis: str, index: int) -> tuple[Scan, Array | None]:
    """The scan and its mask, if any, cut to one `index` along an `axis`."""

    def cut(named: NamedArray) -> Array:
        return named.array[
            tuple(np.s_[index : index + 1] if a == axis else np.s_[:] for a in named.axes)
        ]

    return replace(source.scan, data=cut(source.image), levels=()), source.mask and cut(source.mask)


def _sampled(
    ids: list[int], parts: Iterable[tuple[Scan, Array | None]], padding: Any, seed: int
) -> Iterator[tuple[int, Block]]:
    """Yield each ID with a sample of patches from its (scan, mask) among the `parts`."""
    for key, (scan, mask) in zip(ids, parts, strict=True):
        yield key, prepare(scan, mask=mask, padding=padding, classes=1, seed=seed).sample
