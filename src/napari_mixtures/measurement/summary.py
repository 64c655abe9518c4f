"""A segmentation at a glance: one row a class, and one line on what was chosen."""

from math import prod

import numpy as np
import pandas as pd

from ..data.block import BLOCK_AXES
from ..data.scan import Scan
from ..model import posteriors
from ..segmentation.result import Segmentation
from .classes import measure
from .sizes import extent, extent_axes

COUNTED = 2**24
"""In pixels. A lazy scan with no more is labelled in about a second, and so is counted in full."""


def class_summary(result: Segmentation) -> pd.DataFrame:
    """`measure`'s columns over all frames, with the area or volume that of a mean frame.

    A large lazy result is judged by its sample, and has "estimated" set.
    """
    scan, model = result.scan, result.model
    # Strokes come too quickly for a pass over the scan after each.
    estimated = scan.lazy and (prod(scan.label_shape) > COUNTED or hasattr(result, "strokes"))
    if estimated:
        sample = result.survey.sample
        labels = posteriors.labels(result.sample_posteriors, model.ids)
        patches = Scan(sample.values, BLOCK_AXES, channel_names=scan.channel_names)
        table = measure(labels, patches, names={tissue.id: tissue.name for tissue in model.classes})
    else:
        table = measure(
            result.in_bulk().labels,
            scan,
            names={tissue.id: tissue.name for tissue in model.classes},
        )
    counts = table["pixels"]

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(table["id"], sort=False).sum()

    summary = table.groupby("id", sort=False)[["name"]].first()
    summary["share"] = total(counts) / max(counts.sum(), 1)
    pixels = prod(scan.label_shape) * result.survey.share if estimated else counts.sum()
    title, size = extent(scan, extent_axes(scan))
    summary[title] = summary["share"] * (pixels / scan.size("t") * size)
    for column in table.columns[table.columns.str.match("mean($|_)")]:
        spread = column.replace("mean", "std", 1)
        summary[column] = mean = total(counts * table[column]) / total(counts)
        squares = table[spread] ** 2 + (table[column] - table["id"].map(mean)) ** 2
        summary[spread] = np.sqrt(total(counts * squares) / total(counts))
    return summary.assign(estimated=estimated).loc[model.ids.tolist()].reset_index()


def describe(result: Segmentation) -> str:
    """What the fit chose and what was left out."""
    model, source = result.model, result.source
    count = len(model.classes)
    said = [f"{count} {model.density.components.title} class{'es' * (count > 1)}"]
    if getattr(result, "reach", None) != "near":
        if model.experts:
            ranked = sorted(model.experts, key=lambda expert: -expert.weight)
            said.append(
                "by " + " and ".join(expert.name for expert in ranked[:2] if expert.weight > 0.1)
            )
        elif model.added_features:
            said.append(f"with {model.features.name}")
    if model.prior.strength == 0:
        said.append("no smoothing")
    elif max(model.prior.grain[1:]) >= 0.5:
        said.append(f"grain {np.mean(model.prior.grain[1:]):.1f} px")
    if len(model.channels.used) < model.channels.count:
        said.append(f"{len(model.channels.used)} of {model.channels.count} channels used")
    if source.illumination is not None and source.illumination.field is not None:
        said.append("uneven light corrected")
    lazy = result.scan.lazy
    share = result.survey.share if lazy else np.count_nonzero(result.labels) / result.labels.size
    if share == 1:
        return f"{', '.join(said)}. Nothing left out."
    if source.padding is not None:
        values = dict.fromkeys(f"{value:g}" for value in source.padding.value)
        why = f"as padding of value {', '.join(values)}"
    else:
        why = "as missing" if source.mask is None else "outside the region"
    if source.tint is not None:
        why = "as colour" if why == "as missing" else f"{why}, or as colour"
    amount = f"{1 - share:.0%}" if share < 0.99 else f"{100 * (1 - share):.2g}%"
    return f"{', '.join(said)}. {'About ' * lazy}{amount} left out {why}."
