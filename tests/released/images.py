"""The images that the model files here were fitted to. The labels beside them are the models'."""

import numpy as np
import phantoms
from skimage import data

TRUTH = phantoms.regions((64, 64))
IMAGES = {
    "texture": phantoms.textured()[0],
    "averaged": np.random.default_rng(0).normal(data.astronaut()[::4, ::4], 25),
    "contextual": phantoms.noisy(TRUTH, noise=25),
    "speckle": phantoms.speckled(TRUTH, grain=0.8),
}
