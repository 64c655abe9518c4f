import dock_controls
import numpy as np
import pandas as pd
import pytest
from echoes import PROBE, rf_lines
from phantoms import disc, speckled

import napari_mixtures as nm

IMAGE = speckled(1 + disc(128, 40), (20, 60), 0.7)


@pytest.fixture
def dock(open_dock):
    return open_dock("Ultrasound maps")


@pytest.fixture
def press(dock, finish):
    return lambda: (dock.run_button.clicked(), finish(dock))


def test_an_overlay_and_a_table_of_drawn_regions(
    viewer, dock, press, finish, replay, tmp_path, qtbot
):
    viewer.add_image(IMAGE, name="scan", scale=(2, 3))
    press()
    layer, expected = viewer.layers["scan Nakagami m"], nm.envelope_maps(IMAGE)
    assert np.array_equal(layer.data, expected.nakagami_m)
    assert layer.colorbar.visible
    assert layer.scale.tolist() == [2, 3]

    dock.map.value = "nakagami_omega"
    assert layer.name == "scan Nakagami Ω, amplitude²"
    assert np.array_equal(layer.data, expected.nakagami_omega)

    dock.draw_button.clicked()
    press()
    assert "No region" in dock.caption.value
    viewer.layers["scan regions"].add_rectangles([[[44, 44], [84, 84]], [[0, 0], [20, 127]]])
    press()
    assert dock.table.frame["Value"].tolist() == pytest.approx([4584, 509], rel=0.15)
    assert np.array_equal(replay(dock).nakagami_omega, layer.data)
    dock.ask_path = lambda *_: tmp_path / "regions.csv"
    dock.save_button.clicked()
    finish(dock)
    assert len(pd.read_csv(tmp_path / "regions.csv")) == 12

    drawn, table = viewer.layers["scan regions"], dock.table.frame
    drawn.add_ellipses([[[10, 10], [30, 30]]])
    assert dock.result.current is None
    drawn.data = drawn.data[:2]
    viewer.layers.clear()
    viewer.add_image(IMAGE, name="again", scale=(2, 3))
    qtbot.waitUntil(lambda: bool(dock_controls.buttons(dock, "Restore")), timeout=60_000)
    dock_controls.press(dock, "Restore")
    press()
    pd.testing.assert_frame_equal(dock.table.frame, table)


def test_a_compressed_picture_needs_its_range(viewer, dock, press):
    viewer.add_image(nm.log_compress(IMAGE, dynamic_range_db=70), name="scan")
    press()
    assert "Set Values to Log-compressed" in dock.status.value
    assert len(viewer.layers) == 1
    dock.values.value, dock.dynamic_range.value = "log", 70
    press()
    assert np.median(viewer.layers["scan Nakagami m"].data) == pytest.approx(1, abs=0.06)


def test_a_picture_made_from_rf_has_every_map(viewer, dock, press, finish, replay):
    rf, phantom = (rf_lines(lines=24, samples=768, seed=seed) for seed in (0, 1))
    viewer.add_image(rf, name="rf")
    assert "attenuation" not in dock.map.choices
    dock.rf_step.section.expand(animate=False)
    dock.rf_step.options.set(nm.BmodeSettings(**PROBE))
    dock_controls.press(dock, "Make image")
    finish(dock)
    assert dock.picker.image.value == viewer.layers["rf B-mode"]
    press()
    expected = nm.envelope_maps(
        nm.bmode(rf, output="linear", interpolation="nearest", **PROBE), linear=True
    )
    layer = viewer.layers["rf B-mode Nakagami m"]
    assert np.array_equal(layer.data, expected.nakagami_m)
    assert np.array_equal(replay(dock).nakagami_m, layer.data)

    dock.map.value = "attenuation"
    finish(dock)
    assert "no reference phantom" in dock.doubt.value
    dock.phantom.value = viewer.add_image(phantom, name="phantom")
    press()
    expected = nm.spectral_maps(rf, phantom=phantom, phantom_attenuation=0.5, **PROBE)
    np.testing.assert_array_equal(layer.data, expected.attenuation)
    np.testing.assert_array_equal(replay(dock).attenuation, layer.data)
    assert not dock.doubt.value
    dock.channels_button.clicked()
    added = nm.from_layers(*viewer.layers[-3:])
    assert added.channel_names == ("echo", "spectral_slope", "midband_fit")
    np.testing.assert_array_equal(np.moveaxis(added.data, -1, 0), expected.as_channels().data)
