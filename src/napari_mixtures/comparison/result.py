"""What `compare` gives: a table of scores, its winner, Welch's test, and local maps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # which imports its slow `stats` only when that is used

from ..data import checks
from ..data.block import Block
from ..data.progress import Progress, part
from ..data.scan import Array
from ..data.spread import thinned
from ..engine.tiles import Tile
from ..measurement.tables import write_csv
from ..mixture.density import Density
from ..mixture.em import Problem
from ..mixture.families import FAMILIES
from ..mixture.samples import Samples
from ..prepare.survey import Survey
from . import local_misfit as misfit

MEASURES = ("kl", "ks", "aic", "bic")
MIN_PENALTY = 0.001
"""In nats: the least penalty for a parameter. It is BIC's penalty at about 4,000 pixels. BIC's
falls to 0 as pixels are added, because it takes them to be independent.
"""


class Winner(NamedTuple):
    """The best model's family, and its number of components."""

    family: str
    components: int


class Maps(NamedTuple):
    """Local KL divergence in nats and KS distance: float32, and 0 where pixels are left out."""

    kl: Array
    ks: Array


@dataclass(frozen=True, eq=False)
class Comparison:
    """The scores of mixture models on an image, or on each of its regions or frames.

    Attributes
    ----------
    table : DataFrame
        A row for each family and number of components, and for each region or frame.
    by : {"image", "region", "frame"}
        What was fitted separately.
    skipped : tuple of int
        The regions or frames that had too few pixels or distinct values.
    samples : mapping
        The values that were fitted, by region or frame. A whole image has the key 0.
    densities : mapping
        The fitted mixtures, by (region or frame, family, number of components).
    """

    table: pd.DataFrame
    by: str
    skipped: tuple[int, ...]
    samples: Mapping[int, Samples] = field(repr=False)
    densities: Mapping[tuple[int, str, int], Density] = field(repr=False)
    survey: Survey = field(repr=False)
    channel: int = field(repr=False)
    seed: int = field(repr=False)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each model's means over the regions or frames, from the lowest `cost` to the highest.

        The cost is the KL divergence plus a price for each parameter.
        """
        table = self.table
        price = np.maximum(np.log(table["pixels"]) / (2 * table["pixels"]), MIN_PENALTY)
        table = table.assign(cost=table["kl"] + price * table["parameters"])
        models = table.groupby(["family", "components", "parameters"], sort=False, as_index=False)
        means = models[[*MEASURES, "cost"]].mean()
        return means.sort_values("cost", kind="stable", ignore_index=True)

    @property
    def winner(self) -> Winner:
        """The model at which the fit stops improving: the first row of `summary`."""
        best = self.summary.iloc[0]
        return Winner(str(best["family"]), int(best["components"]))

    def welch(self, measure: str = "kl") -> pd.DataFrame:
        """Welch's two-sided t-test across regions or frames, for each pair of families and count.

        `t` is negative where `family` fits better than `other`. `p_holm` is `p` corrected for all
        the rows' tests, by the step-down procedure of Holm (1979).
        """
        checks.choice("measure", measure, MEASURES)
        if len(self.samples) < 2:
            raise ValueError(
                "Welch's test needs two or more regions or frames, but there is one. "
                "Give compare regions= or frames=."
            )
        rows = []
        for count, fits in self.table.groupby("components"):
            scores = fits.groupby("family", sort=False)[measure].agg(["mean", "std", "count"])
            for (family, *first), (other, *second) in combinations(scores.itertuples(), 2):
                t, p = scipy.stats.ttest_ind_from_stats(*first, *second, equal_var=False)
                rows.append(
                    (count, family, other, measure, first[0], second[0], float(t), float(p))
                )
        columns = ["components", "family", "other", "measure", "mean", "other_mean", "t", "p"]
        tests = pd.DataFrame(rows, columns=columns)
        rising = tests["p"].dropna().sort_values()
        return tests.assign(p_holm=(rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1))

    def maps(
        self,
        family: str | None = None,
        components: int | None = None,
        progress: Progress | None = None,
    ) -> Maps:
        """Where a model misfits, in 11 x 11 windows with 30 bins. Lazy if the image is.

        By default the model is the winner, or the best count of the `family` given. A single
        distribution is fitted to each window. A mixture is fitted to all regions or frames
        together, and only its weights to each window.
        """
        family = checks.choice("family", family or self.winner.family, FAMILIES)
        if components is None:
            rows = self.summary[self.summary["family"] == family]
            components = rows["components"].iloc[0] if len(rows) else self.winner.components
        count = checks.whole_number("components", components, 1, checks.MAX_CLASSES)
        samples = channel_samples(self.survey.sample, self.channel)
        model = misfit.BinnedModel.of(
            Problem.of(samples, FAMILIES[family], count), count, self.seed
        )
        function = partial(_misfit_tile, model, self.channel)
        source = self.survey.source
        both = source.map(function, misfit.HALO, source.output(planes=2), (), part(progress, 0, 1))
        return Maps(both[0], both[1])

    def to_csv(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `table`, whole or not at all. An existing file is refused unless `overwrite`."""
        write_csv(self.table, path, overwrite=overwrite)


def channel_samples(sample: Block, channel: int) -> Samples:
    """A bounded subsample of the valid values in one channel of a block."""
    return Samples.of(thinned(sample.values[channel][sample.valid])[None])


def _misfit_tile(model: misfit.BinnedModel, channel: int, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(model.maps(block.values[channel], block.valid))
