"""Choose the channel to count in a fluorescence image whose channels show different things."""

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.spread import thinned
from ...prepare.variogram import measure_noise
from .background import estimate_background

MAX_CHANNELS = 8
"""More channels than this are a spectrum, and not separate stains."""
MAX_MEDIAN = 0.35
"""In a dark-field image, each channel's median lies below this fraction of its range."""


def is_dark_field(block: Block) -> bool:
    """Whether a block has a few channels, each of which is mostly dark."""
    if not 1 < len(block.values) <= MAX_CHANNELS:
        return False
    low, median, high = np.quantile(thinned(block.pixels), [0.001, 0.5, 0.999], axis=1)
    return bool((median - low < MAX_MEDIAN * (high - low)).all())


def choose_object_channel(block: Block, used: tuple[int, ...]) -> dict[str, Decision]:
    """Find the channel with the largest separate objects: nuclei, and not spots or a cell sheet.

    `used` holds the image's index of each channel of the `block`. Returns the "channels" decision,
    and an "unsure" one if other channels have objects too. It is empty if none has.
    """
    radii = {}
    for channel, values in zip(used, block.values, strict=True):
        single = block.with_values(values[None])
        objects = estimate_background(single, measure_noise(single)).objects
        if objects and not objects.dark:
            radii[channel] = objects.radius
    if not radii:
        return {}
    chosen = max(radii, key=radii.__getitem__)
    evidence = "This one shows separate objects, and together the channels show no classes."
    decisions = {"channels": Decision([chosen], evidence, "channels")}
    if len(radii) > 1:
        question = (
            f"Which channel is to be counted? Channels {', '.join(map(str, radii))} (from 0) each "
            f"show objects. Channel {chosen} was used, since its objects are the largest."
        )
        decisions["unsure"] = Decision(True, question, "channels")
    return decisions
