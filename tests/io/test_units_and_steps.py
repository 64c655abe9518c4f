import pint
import pytest
import tifffile

import napari_mixtures as nm
from napari_mixtures.data.units import METRES, SECONDS, SPELLED_OUT, Length, symbol
from napari_mixtures.io.axes import geometry


def test_units_agree_with_pint():
    units = pint.get_application_registry()
    for unit, metres in METRES.items():
        assert units.Quantity(1, unit).m_as("m") == pytest.approx(metres)
        assert units.Quantity(1, SPELLED_OUT[unit]).m_as("m") == pytest.approx(metres)
        assert symbol(unit) == symbol(SPELLED_OUT[unit].title() + "s") == unit
    for unit, seconds in SECONDS.items():
        assert units.Quantity(1, unit).m_as("s") == pytest.approx(seconds)
        assert symbol(unit) == unit
    assert (symbol(" MM"), symbol("Mm"), symbol("\N{ANGSTROM SIGN}")) == ("mm", "Mm", "Å")


@pytest.mark.parametrize(
    ("steps", "spacing", "unit"),
    [
        ({"y": (2, "mm"), "x": (3, "mm")}, (None, 2, 3), "mm"),
        ({"x": (3, "mm")}, (None, None, 3), "mm"),
        ({"z": (1, None), "y": (2, "um"), "x": (3, "um")}, (None, 2, 3), "µm"),
        ({"z": (1, "s"), "y": (2, "um"), "x": (3, "um")}, (None, 2, 3), "µm"),
        ({"z": (0, "mm"), "y": (2, "mm"), "x": (3, "mm")}, (None, 2, 3), "mm"),
        ({"z": (0.1, "dm"), "y": (2, "cm"), "x": (3, "mm")}, (10, 20, 3), "mm"),
        ({"z": (4, "mm"), "y": (1, None), "x": (1, None)}, (4, None, None), "mm"),
        ({"z": (4, "a.u."), "y": (2, "a.u."), "x": (3, "a.u.")}, (4, 2, 3), None),
    ],
)
def test_a_step_is_right_or_absent(steps, spacing, unit):
    found = geometry("zyx", {axis: Length(*step) for axis, step in steps.items()})
    assert (found["spacing"], found["unit"]) == (spacing, unit)


@pytest.mark.parametrize(
    ("spelled", "unit"),
    [
        (r"\u00C5", "Å"),
        (r"\u03BCm", "µm"),
        (r"\u00B5m", "µm"),
        ("microns", "µm"),
        ("dm", "dm"),
        ("voxel", None),
        ("pixels", None),
        ("1/nm", None),
    ],
)
def test_imagej_units_and_a_stack_with_no_slice_step(tmp_path, noise, spelled, unit):
    about = {"axes": "ZYX", "unit": spelled}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(5, 8, 9), imagej=True, resolution=(4, 2), metadata=about)
    assert (nm.read(path).spacing, nm.read(path).unit) == ((None, 0.5, 0.25), unit)
