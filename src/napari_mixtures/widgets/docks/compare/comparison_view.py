"""The plots of a comparison, and its tables of models and of Welch's tests."""

import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox
from napari.viewer import ViewerModel

from ....comparison.result import MEASURES, Comparison, Winner
from ....data.tissue_class import COLOURS
from ....measurement.fit_plots import quantised_bin_edges
from ....mixture.families import FAMILIES
from ...panels.plots import Plot
from ...panels.table import Table

FAMILY_COLOURS = dict(zip(FAMILIES, COLOURS, strict=False))
AXES = {"kl": "KL", "ks": "KS", "aic": "AIC above best", "bic": "BIC above best"}
TITLES = {"kl": "KL divergence", "ks": "KS distance", "aic": "AIC", "bic": "BIC"}


class ComparisonView:
    """The plot shows a measure against the count, or the selected model over a histogram."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.comparison: Comparison | None = None
        self.plot, self.models, self.tests = Plot(viewer, 140), Table(5), Table(5)
        self.view = ComboBox(choices=lambda _: self._views(), tooltip="What the plot shows.")
        self.models.setToolTip(
            "Best first, with a price for each parameter. Lower is better; AIC and BIC are given "
            "above the lowest. Click a row to use that model."
        )
        self.models.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.tests.setToolTip(
            "For the selected count and the plotted measure. A small p means that chance is "
            "unlikely to explain the difference."
        )
        self.view.changed.connect(self._draw)
        self.models.itemSelectionChanged.connect(self._draw)

    @property
    def selected(self) -> Winner:
        if self.comparison is None:
            raise ValueError("Press Compare first.")
        row = self.comparison.summary.iloc[(self.models.selected_rows or [0])[0]]
        return Winner(row["family"], int(row["components"]))

    @property
    def measure(self) -> str:
        return self.view.value if self.view.value in MEASURES else "kl"

    def show(self, comparison: Comparison) -> None:
        self.comparison = None
        self.models.clearSelection()
        self.comparison, summary = comparison, _above_best(comparison.summary)
        with self.view.changed.blocked():
            self.view.reset_choices()
        rows = {
            "Model": list(map(title, summary["family"], summary["components"])),
            "KL": summary["kl"].map("{:.4f}".format),
            "KS": summary["ks"].map(_short_number),
            "ΔAIC": summary["aic"].map(_short_number),
            "ΔBIC": summary["bic"].map(_short_number),
        }
        self.models.fill(pd.DataFrame(rows), [FAMILY_COLOURS[name] for name in summary["family"]])
        self.models.selectRow(0)

    def _views(self) -> list[tuple[str, str]]:
        if self.comparison is None:
            return []
        by = self.comparison.by
        views = [(f"{TITLES[name]} by components", name) for name in MEASURES]
        for key in self.comparison.samples:
            part = "" if by == "image" else f", {by} {key}"
            views.append((f"Histogram and model{part}", str(key)))
        return views

    def _draw(self) -> None:
        if self.comparison is None:
            return
        if self.view.value in MEASURES:
            self._draw_scores(_above_best(self.comparison.summary))
        else:
            self._draw_histogram(self.comparison, int(self.view.value))
        if len(self.comparison.samples) > 1:
            self._fill_tests(self.comparison.welch(self.measure))

    def _draw_scores(self, summary: pd.DataFrame) -> None:
        """Plot each family's score against the number of components, on a logarithmic axis."""
        plot, measure = self.plot, self.measure
        plot.begin("components", AXES[measure])
        least = 1 if measure in ("aic", "bic") else 1e-5
        summary = summary.assign(height=np.log10(summary[measure].clip(lower=least)))
        for family, rows in summary.sort_values("components").groupby("family"):
            x, y = rows["components"].to_numpy(), rows["height"].to_numpy()
            plot.line(x, y, FAMILY_COLOURS[family])
            chosen = (x == self.selected.components) & (family == self.selected.family)
            for where, size in ((~chosen, 5), (chosen, 11)):
                plot.points(x[where], y[where], FAMILY_COLOURS[family], size)
        low, high = int(np.floor(summary["height"].min())), int(np.ceil(summary["height"].max()))
        plot.getAxis("left").setTicks([[(n, f"{10.0**n:g}") for n in range(low, high + 1)]])
        plot.getAxis("bottom").setTicks([[(n, str(n)) for n in summary["components"].unique()]])
        plot.setYRange(low, high, padding=0.08)

    def _draw_histogram(self, comparison: Comparison, key: int) -> None:
        samples, (family, count) = comparison.samples[key], self.selected
        density = comparison.densities[key, family, count]
        values = np.repeat(samples.x[0], samples.weights.astype(int))
        edges = quantised_bin_edges(values)
        centres = (edges[1:] + edges[:-1]) / 2
        curves = density.weights[:, None] * np.diff(density.components.cdf(edges))
        self.plot.begin("pixel value", None)
        self.plot.bars(edges, np.histogram(values, edges)[0] / len(values))
        for curve in curves:
            self.plot.line(centres, curve, FAMILY_COLOURS[family], dashed=True)
        self.plot.line(centres, curves.sum(axis=0), FAMILY_COLOURS[family], title(family, count))

    def _fill_tests(self, tests: pd.DataFrame) -> None:
        rows = []
        for test in tests[tests["components"] == self.selected.components].itertuples():
            pair = (test.family, test.other) if test.t <= 0 else (test.other, test.family)
            better, worse = (FAMILIES[name].title for name in pair)
            rows.append((better, worse, f"{abs(test.t):.1f}", f"{test.p_holm:.2g}"))
        rows.sort(key=lambda row: FAMILIES[self.selected.family].title not in row)
        columns = [f"Lower {self.measure.upper()}", "Than", "t", "p (Holm)"]
        self.tests.fill(pd.DataFrame(rows, columns=columns))


def title(family: str, components: int) -> str:
    return f"{components} {FAMILIES[family].title}"


def _short_number(score: float) -> str:
    """A score as text that is short enough for five columns to fit the dock."""
    if score >= 10_000:
        return f"{score / 1000:.0f}k"
    return f"{score:.0f}" if score >= 10 or score == 0 else f"{score:.{1 if score >= 1 else 3}f}"


def _above_best(summary: pd.DataFrame) -> pd.DataFrame:
    return summary.assign(**{name: summary[name] - summary[name].min() for name in ("aic", "bic")})
