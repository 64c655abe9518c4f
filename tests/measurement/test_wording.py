import pandas as pd
import pytest

from napari_mixtures.measurement.wording import for_display, format_number, format_quantity


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        ("area_mm2", 7.453e-5, "74.5 µm²"),
        ("area_µm2", 74.53, "74.5 µm²"),
        ("area_µm2", 2.5e6, "2.5 mm²"),
        ("volume_mm3", 612345.0, "612 mL"),
        ("volume_mm3", 6123.0, "6,123 mm³"),
        ("perimeter_mm", 0.0306, "30.6 µm"),
        ("density_per_µm2", 0.0012, "1,200 per mm²"),
        ("density_per_mm2", 0.05, "0.05 per mm²"),
        ("area_ft2", 0.001, "0.001 ft²"),
        ("time_s", 1800.0, "30 min"),
        ("time_s", 1 / 30, "0.0333 s"),
        ("time_s", 0.0, "0 s"),
        ("mean_s", 1800.0, "1,800"),
    ],
)
def test_a_quantity_is_shown_in_a_readable_unit(column, value, text):
    assert format_quantity(column, value) == text


def test_a_table_has_headings_in_words_and_no_column_twice():
    table = pd.DataFrame(
        {
            "id": [1, 2],
            "area_mm2": [1e-4, 2e-4],
            "mean": [1.0, 2.0],
            "intensity_mean": [1.0, 2.0],
            "std_GFP": [3.0, 3.0],
            "share": [0.25, 0.75],
        }
    )
    assert for_display(table).to_dict("list") == {
        "ID": [1, 2],
        "Area (µm²)": [100, 200],
        "Mean": [1, 2],
        "SD GFP": [3, 3],
        "Share (%)": [25, 75],
    }


def test_numbers_have_no_exponent():
    texts = [format_number(value, 3, "–") for value in (0.012345, 1234.5, 7, float("nan"))]
    assert texts == ["0.0123", "1,234", "7", "–"]
