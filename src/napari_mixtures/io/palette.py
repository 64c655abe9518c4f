"""Whether the indices of a palette picture are labels, or only stand for its colours."""

import numpy as np

from .lazy_files import Item, choose

FEW_ENTRIES = 8  # no photograph is stored with so few
TEXTURED = 0.12  # share of unlike neighbours; labels differ only along the edges of regions


def wants_indices(indices: np.ndarray, item: Item) -> bool:
    """True for strokes and label maps, false for photographs, unless `item` says which."""
    if item is not None:
        options = {"indices": True, "colours": False}
        return choose(options, item, lambda labels: "labels" if labels else "a photograph")
    counts = np.bincount(indices.ravel())
    if np.count_nonzero(counts) <= FEW_ENTRIES:
        return True
    # Leave out the background, which is flat around a scan and borders every thin stroke.
    left, right = indices[..., :-1], indices[..., 1:]
    inside = (left != counts.argmax()) & (right != counts.argmax())
    return bool((inside & (left != right)).sum() <= TEXTURED * inside.sum())


def colour_table(palette: np.ndarray) -> np.ndarray:
    """An (entries, 3) palette as it is, or as (entries,) if it is all grey."""
    return palette[:, 0] if (palette == palette[:, :1]).all() else palette
