"""Fitting and applying object classes, on tables of objects alone."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from ...measurement.wording import split_heading
from ..columns import measurement_columns
from .examples import ExampleMixture
from .threshold import POSITIVE, UNCLASSIFIED, Threshold

Classifier = Threshold | ExampleMixture
DAB_MEAN = re.compile(r".*intensity_mean-DAB")
DAB_GRADES = (0.2, 0.4, 0.6)
"""The optical densities at which weak, moderate and strong staining begin, as in QuPath."""


def fit_classifier(
    table: pd.DataFrame,
    columns: Sequence[str],
    examples: np.ndarray,
    cut: float | None,
    control: pd.DataFrame | None,
    counted: Collection[int] = (),
) -> Classifier:
    """Fit the model that `classify_objects` describes.

    `examples` (N,) holds each row's class, or "". They are used if they have two or more classes.
    `counted` are the indices of the channels that the objects were found in, if those are known.
    """
    columns = [_find_column(table, name) for name in columns]
    if len(set(examples) - {""}) > 1:
        # An object's least intensity lies on its rim, and so tells only how it was outlined.
        offered = (name for name in measurement_columns(table) if "intensity_min" not in name)
        columns = columns or [name for name in offered if table[name].notna().any()]
        return ExampleMixture.fit(columns, _values(table, columns), examples)
    if len(columns) > 1:
        raise ValueError("Several columns need examples of two or more classes. Give one column.")
    columns = columns or _default_columns(table, counted)[: None if cut is None else 1]
    models = [Threshold.fit(name, _values(table, [name])[:, 0]) for name in columns]
    model = max(models, key=lambda candidate: candidate.separation)
    column = model.column
    if cut is not None:
        return replace(model, cut=float(cut), evidence="The cut was given.")
    if control is not None:
        return model.above_control(_values(control, [column])[:, 0])
    if model.cut is None and DAB_MEAN.fullmatch(column):
        evidence = f"DAB has one population, so the customary cut of {DAB_GRADES[0]} is used."
        return replace(model, cut=DAB_GRADES[0], evidence=evidence)
    return model


def with_classes(table: pd.DataFrame, model: Classifier, examples: np.ndarray) -> pd.DataFrame:
    """The table with the column "object_class". An example keeps the class that it was given."""
    found = model.predict(_values(table, model.columns))
    return table.assign(object_class=pd.array(np.where(examples != "", examples, found), "str"))


def class_shares(table: pd.DataFrame, model: Classifier, frames: int | None) -> pd.DataFrame:
    """A row for each class in each of so many `frames`, or with None in a still image.

    A share is among the objects that have a class. The H-score is the percentage of weakly stained
    objects, plus twice that of moderately and three times that of strongly stained ones.
    """
    names = list(dict.fromkeys([*model.names, *sorted(set(table["object_class"]))]))
    frame_of = table["frame"].to_numpy(int) if frames else np.zeros(len(table), int)

    def by_frame(weights: np.ndarray) -> np.ndarray:
        return np.bincount(frame_of, weights, frames or 1)

    has_class = {name: (table["object_class"] == name).to_numpy(bool) for name in names}
    classified = by_frame((table["object_class"] != UNCLASSIFIED).to_numpy(bool))
    classified = np.where(classified > 0, classified, np.nan)
    counts = np.reshape([by_frame(has_class[name]) for name in names], (len(names), frames or 1))
    index = pd.MultiIndex.from_product([range(frames or 1), names], names=["frame", "object_class"])
    shares = pd.DataFrame({"objects": counts.T.ravel().astype(np.int64)}, index).reset_index()
    shares["share"] = (shares["objects"] / classified[shares["frame"]]).where(
        shares["object_class"] != UNCLASSIFIED
    )
    if isinstance(model, Threshold):
        shares = shares.assign(column=model.column, cut=np.nan if model.cut is None else model.cut)
        if DAB_MEAN.fullmatch(model.column) and POSITIVE in names:
            densities = _values(table, model.columns)[:, 0]
            grades = has_class[POSITIVE] * (1 + np.digitize(densities, DAB_GRADES[1:]))
            shares["h_score"] = (100 * by_frame(grades) / classified)[shares["frame"]]
    return shares if frames else shares.drop(columns="frame")


def _default_columns(table: pd.DataFrame, counted: Collection[int]) -> list[str]:
    """The marker's mean in the whole object, and then in any nucleus and cytoplasm.

    The marker is DAB, or else the last channel that the objects were not `counted` in.
    """
    means = [name for name in measurement_columns(table) if name.startswith("intensity_mean")]
    if not means:
        raise ValueError("The objects have no intensities. Give a column, or measure an image.")
    if dab := list(filter(DAB_MEAN.fullmatch, means)):
        return dab[:1]
    marker = ([name for index, name in enumerate(means) if index not in counted] or means)[-1]
    return [name for name in (marker, f"nucleus_{marker}", f"cytoplasm_{marker}") if name in table]


def _find_column(table: pd.DataFrame, name: str) -> str:
    """The heading of a numeric column, which may be named without its unit."""
    numeric = list(map(str, table.select_dtypes("number")))
    found = [name] if name in numeric else [c for c in numeric if split_heading(c)[0] == name]
    if found:
        return found[0]
    similar = get_close_matches(str(name), numeric, 5, 0.4) or numeric[:5]
    raise ValueError(f"The objects have no column {name!r}. They have {', '.join(similar)}.")


def _values(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """(N, D), with NaN for what is missing or infinite."""
    headings = [_find_column(table, name) for name in columns]
    values = table[headings].to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)
