"""The images and strokes that the painted model files here were fitted to.

The labels beside each file are that model's own, on the same image.
"""

import numpy as np
import phantoms
from scipy import ndimage

TRUTH = phantoms.regions((96, 96), size=9)
CELLS = 1 + (TRUTH == 3)
ROWS = np.indices(TRUTH.shape)[0] % 24 == 12


def _cells():
    """Mottled cells on a smooth background that brightens below the strokes."""
    rng = np.random.default_rng(0)
    mottle = ndimage.gaussian_filter(rng.normal(size=CELLS.shape), 1)
    background = 20 + np.interp(np.arange(96), (62, 96), (0, 20))[:, None]
    return rng.normal(background + (CELLS == 2) * (20 + 4 * mottle / mottle.std()), 0.5)


PAINTED = {
    "cells": (_cells(), CELLS * ROWS * (np.arange(96)[:, None] < 62)),
    "speckle": (phantoms.speckled(TRUTH, grain=0.8), TRUTH * ROWS),
}
