import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from napari_mixtures.cli import app


@pytest.fixture(scope="session")
def run_here():
    """Runs a command in the working folder, and checks its exit code."""

    def run(line, code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def run(run_here, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    return run_here


@pytest.fixture
def save(tmp_path):
    """Saves three noisy bands as an ImageJ TIFF with pixels of 0.5 mm, and returns them."""

    def save(name, shape=(30, 48), axes="YX", seed=0):
        level = 40 * (1 + 3 * np.arange(shape[-1]) // shape[-1])
        image = np.random.default_rng(seed).normal(level, 6, shape).astype("uint16")
        path = Path(tmp_path, name)
        path.parent.mkdir(exist_ok=True)
        about = {"axes": axes, "unit": "mm"}
        tifffile.imwrite(path, image, imagej=True, resolution=(2, 2), metadata=about)
        return image

    return save
