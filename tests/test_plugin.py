import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from npe2 import PluginManifest

CONTRIBUTIONS = PluginManifest.from_distribution("napari-mixtures").contributions


def test_the_two_manifests_are_one():
    # npe2 looks only inside the package, and a link breaks where git makes none.
    top = Path(__file__).parents[1] / "napari.yaml"
    assert top.read_bytes() == (files("napari_mixtures") / "napari.yaml").read_bytes()


def test_listing_the_plugin_imports_neither_numba_nor_dask():
    script = (
        "import sys, npe2, napari_mixtures;"
        "npe2.PluginManifest.from_distribution('napari-mixtures');"
        "print({'numba', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_every_dock_opens_and_fits_a_small_screen(viewer, open_dock):
    for widget in CONTRIBUTIONS.widgets:
        dock = open_dock(widget.display_name)
        size = dock.native.minimumSizeHint()
        assert size.width() <= 400
        assert size.height() <= 600
        dock.manual.linkActivated.emit("")
        page = dock.manual.reader.toPlainText()
        dock.manual.reader.close()
        assert dock.PAGE != "index.md"
        assert widget.display_name in page


def test_the_menu_a_script_and_a_button_mean_the_same_dock(viewer, open_dock):
    from napari._app_model import get_app_model

    choose_in_menu = get_app_model().commands.execute_command
    choose_in_menu("napari-mixtures.compare")
    viewer.window.add_plugin_dock_widget("napari-mixtures", "Despeckle")
    assert list(viewer.window.dock_widgets.values()) == [
        open_dock("Compare models"),
        open_dock("Despeckle"),
    ]
    open_dock("Segment")
    choose_in_menu("napari-mixtures.segment")
    assert len(viewer.window.dock_widgets) == 3


@pytest.mark.parametrize("key", [sample.key for sample in CONTRIBUTIONS.sample_data])
def test_every_sample_opens(viewer, key):
    layers = viewer.open_sample("napari-mixtures", key)
    assert layers
    assert all(layer.data.max() > layer.data.min() for layer in layers)
