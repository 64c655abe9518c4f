import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import napari_mixtures as nm
from napari_mixtures.io import can_read


def save(folder, planes, **keywords):
    for name, plane in planes.items():
        if name.lower().endswith(".tif"):
            tifffile.imwrite(folder / name, plane, **keywords)
        elif name.endswith(".npy"):
            np.save(folder / name, plane)
        else:
            Image.fromarray(plane).save(folder / name)
    return folder


@pytest.mark.parametrize(
    "name", ["{}.png", "scan 2_{}.TIF", "s{:03}.npy", "a{0}_1530{0:02}.bmp", "slice{}.png"]
)
def test_natural_order(tmp_path, noise, name):
    stack = noise(12, 9, 11, dtype="uint8")
    save(tmp_path, {name.format(i + 1): plane for i, plane in enumerate(stack)})
    save(tmp_path, {"preview.png": noise(5, 5), "._1.png": noise(5, 5)})
    scan = nm.read(tmp_path)
    assert (scan.axes, scan.lazy, scan.unit, scan.name) == ("zyx", True, None, tmp_path.name)
    assert_array_equal(scan.data, stack)
    assert not can_read(tmp_path)


def test_as_itk_reads_a_series(tmp_path, noise):
    stack = noise(11, 9, 12, 3, dtype="uint8")
    save(tmp_path, {f"{i}.png": plane for i, plane in enumerate(stack)})
    image = sitk.ReadImage([str(tmp_path / f"{i}.png") for i in range(11)])
    scan = nm.read(tmp_path)
    assert scan.axes == "zyxc"
    assert_array_equal(scan.data, sitk.GetArrayFromImage(image))


def test_pixels_have_their_size_and_slices_no_step(tmp_path, noise):
    about = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
    scan = nm.read(save(tmp_path, {f"{i}.tif": noise(9, 11) for i in range(3)}, **about))
    assert (scan.spacing, scan.unit) == ((None, 0.25, 0.25), "µm")
    save(tmp_path, {"3.tif": noise(9, 11)}, **about | {"resolution": (2, 2)})
    with pytest.raises(nm.ReadError, match=r"0\.tif is .*0\.25.* but 3\.tif is .*0\.5"):
        nm.read(tmp_path)


def test_names_give_the_axes(tmp_path, noise):
    stack = noise(2, 11, 3, 5, 6)
    names = {f"S1_t{t}_z{z}_ch{c:02}.tif": stack[t, z, c] for t, z, c in np.ndindex(2, 11, 3)}
    scan = nm.read(save(tmp_path, names))
    assert scan.axes == "tzcyx"
    assert_array_equal(scan.data, stack)
    (tmp_path / "S1_t1_z4_ch01.tif").unlink()
    with pytest.raises(nm.ReadError, match=r"65 files .* 66 belong"):
        nm.read(tmp_path)


@pytest.mark.parametrize(("name", "shape"), [("t{}.tif", (9, 11)), ("v{}.tif", (5, 9, 11))])
def test_frames(tmp_path, noise, name, shape):
    scan = nm.read(save(tmp_path, {name.format(i): noise(*shape) for i in range(3)}))
    assert (scan.axes[0], scan.data.shape) == ("t", (3, *shape))


def test_no_volume_is_measured_across_a_gap(tmp_path, noise):
    assert nm.read(save(tmp_path, {f"{i}.png": noise(9, 11) for i in (0, 5, 10)})).axes == "zyx"
    scan = nm.read(save(tmp_path, {"20.png": noise(9, 11)}))
    assert scan.axes == "tyx"
    assert "between numbers 10 and 20" in scan.metadata["scale_doubt"]


def test_item_chooses_among_stacks(tmp_path, noise):
    masks = noise(3, 9, 11)
    save(tmp_path, {f"image{i}.png": noise(9, 11) for i in range(3)})
    save(tmp_path, {f"mask{i}.png": plane for i, plane in enumerate(masks)})
    with pytest.raises(nm.ReadError, match=r"0 \(3 of image#.png\), 1 \(3 of mask#.png\)"):
        nm.read(tmp_path)
    assert_array_equal(nm.read(tmp_path, item=1).data, masks)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"1.png": (9, 11), "2.png": (9, 12)}, "2.png is 9 x 12"),
        ({"1.png": (9, 11), "01.png": (9, 11)}, "same number"),
        (
            dict.fromkeys(["A1_1.png", "A1_2.png", "A2_1.png", "A2_2.png"], (9, 11)),
            "several numbers",
        ),
    ],
)
def test_what_is_no_stack(tmp_path, noise, shapes, cause):
    with pytest.raises(nm.ReadError, match=cause):
        nm.read(save(tmp_path, {name: noise(*shape) for name, shape in shapes.items()}))


def test_a_palette_means_the_same_in_a_blank_slice(tmp_path, noise):
    stack = noise(3, 30, 30, dtype="uint8")
    stack[0] = 0
    for i, plane in enumerate(stack):
        image = Image.fromarray(plane)
        image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
        image.save(tmp_path / f"{i}.png")
    assert_array_equal(nm.read(tmp_path).data, 255 - stack)
    assert_array_equal(nm.read(tmp_path, item="indices").data, stack)


def test_only_the_slices_that_are_asked_for_are_read(tmp_path, noise):
    stack = noise(5, 40, 40)
    save(tmp_path, {f"{i}.png": plane for i, plane in enumerate(stack)})
    (tmp_path / "4.png").write_bytes((tmp_path / "4.png").read_bytes()[:500])
    scan = nm.read(tmp_path)
    assert_array_equal(scan.data[:4], stack[:4])
    with pytest.raises(nm.ReadError, match=r"4\.png.*truncated"):
        scan.data.compute()


def test_a_slice_is_never_overwritten(tmp_path, noise):
    scan = nm.read(save(tmp_path, {f"{i}.tif": noise(9, 11) for i in range(3)}))
    with pytest.raises(FileExistsError, match="input"):
        nm.write(scan, tmp_path / "1.tif", overwrite=True)


def test_an_ome_tiff_in_several_files_is_read_once(tmp_path, noise):
    stack = noise(2, 9, 11)
    listed = "".join(
        f'<TiffData FirstZ="{z}"><UUID FileName="z{z}.ome.tif">u{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z, plane in enumerate(stack):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="u{z}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint16" '
            f'SizeX="11" SizeY="9" SizeZ="2" SizeC="1" SizeT="1">{listed}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"z{z}.ome.tif", plane, description=xml, metadata=None)
    assert_array_equal(nm.read(tmp_path).data, stack)


@pytest.mark.parametrize(
    ("name", "count", "axes", "guessed"),
    [
        *((f"{word}_{{:03}}", 40, "zyx", True) for word in ("T1w", "A4C", "4ch", "1.5T", "left_c")),
        ("T2w_{:03}", 3, "zyx", True),
        ("A4C{:03}", 40, "zyx", True),
        ("s1c{}", 3, "cyx", True),
        ("well_w{}", 5, "cyx", False),
        ("spectrum_ch{}", 32, "cyx", False),
        ("T1w_slice{}", 3, "zyx", False),
        ("A4C_frame_{}", 3, "tyx", False),
    ],
)
def test_the_name_of_a_sequence_or_view_is_no_axis(tmp_path, noise, name, count, axes, guessed):
    scan = nm.read(save(tmp_path, {f"{name.format(i)}.png": noise(4, 5) for i in range(count)}))
    assert (scan.axes, scan.metadata.get("guessed_axes", False)) == (axes, guessed)


def test_marks_that_follow_one_another(tmp_path, noise):
    names = (f"b0t{t}z{z}c{c}.png" for t, z, c in np.ndindex(2, 3, 2))
    assert nm.read(save(tmp_path, dict.fromkeys(names, noise(4, 5)))).axes == "tzcyx"
