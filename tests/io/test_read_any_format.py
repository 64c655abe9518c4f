"""What holds for every format."""

import os
import pickle
import subprocess
import sys

import av
import dask
import h5py
import nibabel
import numpy as np
import psutil
import pydicom
import pytest
import scipy.io
import SimpleITK as sitk
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image
from pylibCZIrw import czi
from scanner_files import save_lif, save_nd2, save_ultrasonix

import napari_mixtures as nm
from napari_mixtures.io import can_read


def save_dicom(path, pixels):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.UltrasoundImageStorage
    header.set_pixel_data(pixels, "MONOCHROME2", 16)
    header.save_as(path, enforce_file_format=True)


def save_nifti(path, pixels):
    nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), path)


def save_itk(path, pixels):
    sitk.WriteImage(sitk.GetImageFromArray(pixels), path)


def save_hdf5(path, pixels):
    with h5py.File(path, "w") as file:
        file["raw"] = pixels


def save_czi(path, pixels):
    with czi.create_czi(str(path), exist_ok=True) as file:
        file.write(pixels[..., None])


def save_video(path, pixels):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("ffv1", 25, height=60, width=70, pix_fmt="gray16le")
        file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")) + stream.encode())


FILES = {
    ".TIF": lambda path, pixels: tifffile.imwrite(path, pixels, compression="lzw"),
    ".ome.tiff": tifffile.imwrite,
    ".dcm": save_dicom,
    ".nii": save_nifti,
    ".NII.GZ": save_nifti,
    ".png": lambda path, pixels: Image.fromarray(pixels).save(path),
    ".npy": np.save,
    ".mat": lambda path, pixels: scipy.io.savemat(path, {"rf": pixels}),
    ".mha": save_itk,
    ".nrrd": save_itk,
    ".h5": save_hdf5,
    ".rf": lambda path, pixels: save_ultrasonix(path, pixels[None]),
    ".czi": save_czi,
    ".lif": lambda path, pixels: save_lif(path, {"one": (pixels, "YX", {})}),
    ".nd2": lambda path, pixels: save_nd2(path, pixels.reshape(1, 1, 1, 60, 70, 1), names=["a"]),
    ".avi": save_video,
}
ALL = FILES | {".zarr": lambda path, pixels: zarr.create_array(path, data=pixels, overwrite=True)}


@pytest.fixture
def saved(tmp_path, noise):
    def save(ending):
        path, pixels = tmp_path / f"écho 1.5{ending}", noise(60, 70)
        ALL[ending](path, pixels)
        return path, pixels

    return save


@pytest.mark.parametrize("ending", ALL)
def test_lazy_named_and_closed(saved, monkeypatch, ending):
    path, pixels = saved(ending)
    monkeypatch.chdir(path.parent)
    assert can_read(path.name)
    scan = nm.read(path.name)
    monkeypatch.chdir(path.parent.parent)
    assert (scan.lazy, scan.name) == (True, "écho 1.5")
    assert_array_equal(scan.data, pixels)
    assert not [file for file in psutil.Process().open_files() if "écho" in file.path]


@pytest.mark.parametrize("ending", ALL)
def test_threads_read_at_once(saved, monkeypatch, ending):
    monkeypatch.setattr("napari_mixtures.io.lazy_files.CHUNK_BYTES", 500)
    path, pixels = saved(ending)
    for result in dask.compute(*[nm.read(path).data for _ in range(3)], num_workers=6):
        assert_array_equal(result, pixels)


def test_graphs_run_in_another_process(saved):
    paths, expected = zip(*map(saved, ALL), strict=True)
    code = (
        "import pickle, sys\n"
        "pickle.dump([a.compute() for a in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)"
    )
    graphs = pickle.dumps([nm.read(path).data for path in paths])
    assert len(graphs) < sum(pixels.nbytes for pixels in expected) / 3
    done = subprocess.run([sys.executable, "-c", code], input=graphs, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert_array_equal(pickle.loads(done.stdout), expected)


@pytest.mark.parametrize("ending", FILES)
def test_a_rewritten_file_is_never_stale(saved, ending):
    path, _ = saved(ending)
    old, before = nm.read(path), path.stat()
    old.data.compute()
    _, pixels = saved(ending)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a coarse clock has it
    assert nm.read(path).data.name != old.data.name
    assert_array_equal(nm.read(path).data, pixels)
    os.utime(path, (0, 0))
    with pytest.raises(ValueError, match="changed since"):
        old.data.compute()


@pytest.mark.parametrize("ending", FILES)
@pytest.mark.parametrize("damage", ["missing", "empty", "header", "half", "wrong"])
def test_a_bad_file_gives_one_line(saved, capfd, ending, damage):
    path, _ = saved(ending)
    whole = path.read_bytes()
    path.unlink()
    left = {"empty": b"", "header": whole[:40], "half": whole[: len(whole) // 2]}
    left["wrong"] = b"<html>Please sign in to download this file.</html>\n" * 20
    if damage in left:
        path.write_bytes(left[damage])
    with pytest.raises(nm.ReadError) as caught:
        scan = nm.read(path)
        assert (ending, damage) == (".NII.GZ", "half")  # the only one that is dear to know
        scan.data.compute()
    message = str(caught.value)
    assert path.name in message
    assert "\n" not in message
    assert damage != "half" or "truncated" in message
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a name must be valid text")
@pytest.mark.parametrize("ending", ALL)
def test_a_name_that_is_not_utf_8(saved, ending):
    path, pixels = saved(ending)
    path = path.rename(path.with_name(os.fsdecode(b"caf\xe9") + ending))
    if ending == ".czi":
        with pytest.raises(nm.ReadError, match="rename it"):
            nm.read(path)
        return
    scan = nm.read(path)
    assert_array_equal(scan.data, pixels)
    for written in (".zarr", ".tif", ".nii.gz"):
        out = nm.write(scan, path.with_name(f"{scan.name}_out{written}"))
        assert nm.read_record(out)["map"] == "image"
        assert nm.read(out).data.sum() == pixels.sum()


def test_what_is_not_a_scan(saved, tmp_path):
    saved(".png")
    for name in ("notes.txt", "._a.tif"):
        (tmp_path / name).write_text("text")
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "._a.tif", tmp_path / "gone.tif"):
        assert not can_read(path)
        with pytest.raises(nm.ReadError):
            nm.read(path)


@pytest.mark.parametrize("ending", [".png", ".TIF", ".zarr"])
def test_a_folder_with_other_images_beside_dicom_is_no_scan(saved, tmp_path, ending):
    saved(".dcm")
    for name in ("notes.txt", "._a.tif"):
        (tmp_path / name).write_text("text")
    assert can_read(tmp_path)
    saved(ending)
    assert not can_read(tmp_path)


def test_only_the_formats_own_library_is_imported(saved):
    code = "import sys, napari_mixtures as nm; nm.read(sys.argv[1]); print(*sys.modules)"
    path, _ = saved(".npy")
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pydicom", "nibabel", "tifffile", "zarr", "h5py", "napari"} & set(modules)
