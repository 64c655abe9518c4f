"""The one-to-one pairing of two sets of labels that has the highest total Dice."""

import numpy as np
import pandas as pd
from scipy import sparse

MAX_CONTESTED = 2**15
"""Labels without a clear partner. The solver's time grows with their square, to seconds at this."""


def best_pairs(shared: pd.Series) -> dict[int, int]:
    """Class IDs to the reference's, from the pixels that each ("id", "reference") has in common.

    Only labels that overlap are weighed. Those left over on both sides pair up in rising order.
    """
    sizes = (shared.groupby(level).transform("sum") for level in ("id", "reference"))
    edges = (2 * shared / sum(sizes)).rename("dice").reset_index()
    predicted, truth = (np.setdiff1d(edges[side], [0]) for side in ("id", "reference"))
    if not len(predicted):
        raise ValueError("The labels are all 0 where they are compared, so no class can be paired.")
    edges = edges[(edges["id"] > 0) & (edges["reference"] > 0)]
    edges = edges.sort_values("dice", ascending=False, kind="stable")

    # A pair that outweighs the best two that it rules out is in every best pairing.
    clear = edges[
        edges["dice"] > _best_alternative(edges, "id") + _best_alternative(edges, "reference")
    ]
    taken = edges["id"].isin(clear["id"]) | edges["reference"].isin(clear["reference"])
    pairs = dict(clear[["id", "reference"]].to_numpy().tolist()) | _solve_assignment(edges[~taken])
    spare = np.setdiff1d(predicted, list(pairs)), np.setdiff1d(truth, list(pairs.values()))
    pairs |= dict(zip(spare[0].tolist(), spare[1].tolist(), strict=False))
    return dict(sorted(pairs.items()))


def _best_alternative(edges: pd.DataFrame, side: str) -> pd.Series:
    """For each pair, the best Dice among the other pairs of its label. `edges` are best first."""
    dice = edges.groupby(side)["dice"]
    return dice.transform("first").where(dice.cumcount() > 0, dice.shift(-1, fill_value=0.0))


def _solve_assignment(edges: pd.DataFrame) -> dict[int, int]:
    """The pairing with the highest total Dice among `edges`, by sparse linear assignment."""
    if edges.empty:
        return {}
    (rows, predicted), (columns, truth) = (
        pd.factorize(edges[side]) for side in ("id", "reference")
    )
    if (count := max(len(predicted), len(truth))) > MAX_CONTESTED:
        raise ValueError(
            f"{count:,} labels have no clear partner, and the limit for pairs='overlap' is "
            f"{MAX_CONTESTED:,}. Pair them by 'id', or compare a part of the image at a time."
        )
    # Every row must be matched, and by a weight above 0, so each gets a spare column of Dice 0.
    weights = sparse.csr_array((1 + edges["dice"].to_numpy(), (rows, columns)))
    graph = sparse.hstack([weights, sparse.eye_array(len(predicted))], format="csr")
    rows, columns = sparse.csgraph.min_weight_full_bipartite_matching(graph, maximize=True)
    real = columns < len(truth)
    return dict(zip(predicted[rows[real]].tolist(), truth[columns[real]].tolist(), strict=True))
