"""A segmentation in brief: a table with one row a class, and a line of text."""

from math import prod

import numpy as np
import pandas as pd

from ..data.block import BLOCK_AXES
from ..data.progress import Progress
from ..data.scan import Scan
from ..model import posteriors
from ..segmentation.result import Segmentation
from .classes import measure
from .sizes import extent, extent_axes
from .wording import ColumnFormat, counted, format_number

COUNTED = 2**24
"""In pixels. A lazy scan with no more is labelled in about a second, and so is counted in full."""


def _is_estimated(result: Segmentation) -> bool:
    """Whether a result is too large and lazy for `class_summary` to count every pixel."""
    return result.scan.lazy and prod(result.scan.label_shape) > COUNTED


def class_summary(result: Segmentation, progress: Progress | None = None) -> pd.DataFrame:
    """`pool_frames` of a segmentation's classes. A large lazy one is judged by its sample."""
    scan, model = result.scan, result.model
    names = {tissue.id: tissue.name for tissue in model.classes}
    if not _is_estimated(result):
        return pool_frames(measure(result.in_bulk().labels, scan, names=names, progress=progress))
    labels = posteriors.labels(result.sample_posteriors, model.ids)
    patches = Scan(result.survey.sample.values, BLOCK_AXES, channel_names=scan.channel_names)
    summary = pool_frames(measure(labels, patches, names=names))
    title, pixel_size = extent(scan, extent_axes(scan))
    frame_size = prod(scan.label_shape) / scan.size("t") * result.survey.share * pixel_size
    summary = summary.rename(columns={_size_column(summary): title})
    return summary.assign(**{title: summary["share"] * frame_size, "estimated": True})


def pool_frames(table: pd.DataFrame) -> pd.DataFrame:
    """Reduce a table from `measure` to one row for each class.

    Returns
    -------
    DataFrame
        "id", "name", "share", the area or volume in a mean frame, each channel's "mean" and "std"
        over all frames, and "estimated", which is False.
    """
    pixels, size = table["pixels"], _size_column(table)

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(table["id"], sort=False).sum()

    summary = table.groupby("id", sort=False)[["name"]].first()
    summary["share"] = total(pixels) / max(pixels.sum(), 1)
    summary[size] = total(table[size]) / (table["frame"].nunique() if "frame" in table else 1)
    for column in table.columns[table.columns.str.match("mean($|_)")]:
        deviation = column.replace("mean", "std", 1)
        summary[column] = mean = total(pixels * table[column]) / total(pixels)
        squares = table[deviation] ** 2 + (table[column] - table["id"].map(mean)) ** 2
        summary[deviation] = np.sqrt(total(pixels * squares) / total(pixels))
    return summary.assign(estimated=False).reset_index()


def summary_for_display(summary: pd.DataFrame) -> pd.DataFrame:
    """A `class_summary` as a dock shows it. All channels share a cell, and "≈" marks estimates."""
    about, size = "≈" if summary["estimated"].all() else "", _size_column(summary)
    style = ColumnFormat.of(size, summary[size])
    sizes = summary[size] * style.factor
    shown = {
        "Share": summary["share"].map("{:.1%}".format),
        style.unit or style.title: sizes.map(lambda v: float(f"{v:.2g}")) if about else sizes,
    }
    for title, prefix in (("Mean", "mean"), ("SD", "std")):
        channels = summary.loc[:, summary.columns.str.match(prefix)]
        if len(channels.columns):
            channels = channels.T.drop_duplicates().T  # Grey may be stored as RGB.
            shown[title] = channels.map(format_number, digits=3).agg(" / ".join, axis=1)
    return pd.DataFrame({"Class": summary["name"]} | {about + k: v for k, v in shown.items()})


def channel_titles(scan: Scan) -> list[str]:
    """A name for each of a scan's channels, also where its file gives none."""
    count = scan.size("c")
    if scan.is_colour and not scan.channel_names:
        return ["red", "green", "blue", "alpha"][:count]
    return list(scan.channel_names) or [f"channel {index}" for index in range(count)]


def describe(result: Segmentation) -> str:
    """The number of classes, and what was corrected or left out. `decisions` has the rest."""
    source, used = result.source, result.model.channels.used
    sentences = [counted(len(result.classes), "class", "classes")]
    if source.illumination is not None and source.illumination.field is not None:
        sentences[0] += ", uneven light corrected"
    unused = [name for index, name in enumerate(channel_titles(result.scan)) if index not in used]
    is_grey = result.scan.is_colour and len(used) == 1
    if unused and not is_grey and unused != ["alpha"]:
        sentences.append(f"Not used for the classes: {', '.join(unused)}")
    lazy = result.scan.lazy
    share = result.survey.share if lazy else np.count_nonzero(result.labels) / result.labels.size
    if share < 1:
        if source.padding is not None:
            why = "as padding"
        else:
            why = "as missing" if source.mask is None else "outside the region"
        for reason, found in (("as colour", source.tint), ("as drawn", source.drawn)):
            if found is not None:
                why = reason if why == "as missing" else f"{why}, or {reason}"
        amount = f"{1 - share:.0%}" if share < 0.99 else f"{100 * (1 - share):.2g}%"
        sentences.append(f"{'About ' if lazy else ''}{amount} left out {why}")
    return ". ".join(sentences) + "."


def _size_column(table: pd.DataFrame) -> str:
    return table.columns[table.columns.get_loc("share") + 1]
