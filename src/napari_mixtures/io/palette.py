"""Whether the indices of a palette picture are labels, or only stand for its colours."""

import numpy as np

from .lazy_files import Item, choose_item

MAX_LABEL_ENTRIES = 8  # no photograph is stored with so few
MAX_EDGE_SHARE = 0.12  # share of unlike neighbours; labels differ only along the edges of regions


def wants_indices(indices: np.ndarray, item: Item) -> bool:
    """Whether a palette image's `indices`, of shape (..., Y, X), look like labels.

    Labels use few entries, or change value only at the edges of regions. An `item` of "indices" or
    "colours" overrides the guess.
    """
    if item is not None:
        options = {"indices": True, "colours": False}
        return choose_item(options, item, lambda labels: "labels" if labels else "a photograph")
    counts = np.bincount(indices.ravel())
    if np.count_nonzero(counts) <= MAX_LABEL_ENTRIES:
        return True
    # Leave out the background, which is flat around a scan and borders every thin stroke.
    left, right = indices[..., :-1], indices[..., 1:]
    inside = (left != counts.argmax()) & (right != counts.argmax())
    return bool((inside & (left != right)).sum() <= MAX_EDGE_SHARE * inside.sum())


def colour_table(palette: np.ndarray) -> np.ndarray:
    """An (entries, 3) palette as it is, or as (entries,) if it is all grey."""
    return palette[:, 0] if (palette == palette[:, :1]).all() else palette
