"""What must and must not reach the outputs."""

import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from phantoms import noisy, regions

import napari_mixtures as nm

IMAGE = noisy(regions((60, 70))).clip(1, 254).round()


def test_awkward_arrays_get_the_plain_ones_labels(run):
    stored = {
        "big_endian": IMAGE.astype(">u2"),
        "half": IMAGE.astype(np.float16),
        "signed": (IMAGE - 128).astype(np.int8),
        "fortran": np.asfortranarray(IMAGE),
        "rgba": np.dstack([IMAGE, IMAGE, IMAGE, np.full_like(IMAGE, 255)]).astype(np.uint8),
        "leading": IMAGE[None, None],
    }
    for name, array in stored.items():
        np.save(name, array)
    run("segment . -o out --format tif")
    expected = nm.segment(IMAGE).labels
    for name in stored:
        np.testing.assert_array_equal(nm.read(f"out/{name}_segmented.ome.tif").data, expected)


def test_class_names_stay_text(run):
    np.save("a.npy", IMAGE)
    printed = run("fit a.npy -o model.json --names '=SUM(A1),<b>x</b>,[red]y'").stdout
    assert "[red]y" in printed
    run("segment a.npy -o out --model model.json")
    names = pd.read_csv("out/measurements.csv")["name"].tolist()
    assert names == ["'=SUM(A1)", "<b>x</b>", "[red]y"]


def test_no_patient_field_reaches_an_output(run):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.UltrasoundImageStorage
    header.set_pixel_data(IMAGE.astype(np.uint8), "MONOCHROME2", 8)
    header.PatientName, header.PatientID = "Secret^Name", "SecretID"
    header.save_as("IM0001", enforce_file_format=True)
    run("fit IM0001 -o out/model.json")
    for ending in ("zarr", "tif", "nii"):
        run(f"segment IM0001 -o out/{ending}.{ending}")
    written = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    assert len(written) > 7
    assert not any(b"Secret" in content for content in written)


@pytest.mark.parametrize("ending", [".zarr", ".tif", ".nii", ".nii.gz"])
def test_a_write_that_runs_out_of_room_leaves_nothing(run, ending):
    resource = pytest.importorskip("resource")
    np.save("a.npy", IMAGE)
    # Once with room, so that whatever is compiled or cached on first use has been.
    run(f"despeckle a.npy -o whole{ending}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        result = run(f"despeckle a.npy -o out/cut{ending}", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    (line,) = result.stderr.splitlines()
    assert "a.npy" in line
    assert not list(Path("out").iterdir())
