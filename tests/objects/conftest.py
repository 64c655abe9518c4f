import pytest

from napari_mixtures.objects import api, tiling


@pytest.fixture
def tiles(monkeypatch):
    """Makes tiles small, and keeps even a small lazy scan lazy."""

    def use(side, depth=3):
        monkeypatch.setattr(tiling, "TILE_2D", (1, side, side))
        monkeypatch.setattr(tiling, "TILE_3D", (depth, side, side))
        monkeypatch.setattr(tiling, "HALO_RANGE_2D", (2, 512))
        monkeypatch.setattr(api, "SMALL_SCAN", 0)

    return use
