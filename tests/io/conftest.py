import numpy as np
import pytest


@pytest.fixture
def noise():
    """Seeded random pixels of a shape and type."""
    rng = np.random.default_rng(0)
    return lambda *shape, dtype="uint16": rng.integers(0, 250, shape).astype(dtype)
