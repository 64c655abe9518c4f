import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image
from napari_mixtures.data.scan import SCALE_DOUBT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"compression": "zlib", "tile": (16, 32), "byteorder": ">"},
        {"tile": (32, 16), "metadata": None},
    ],
)
@pytest.mark.parametrize(
    ("shape", "axes", "options"),
    [
        ((45, 50), "yx", {}),
        ((1, 50), "yx", {}),
        ((5, 45, 50), "zyx", {}),
        ((45, 50, 3), "yxc", {"photometric": "rgb"}),
        ((45, 50, 5), "yxc", {"photometric": "minisblack", "planarconfig": "contig"}),
        ((2, 3, 45, 50), "zcyx", {"photometric": "rgb", "planarconfig": "separate"}),
    ],
)
def test_every_layout_reads_back(path, noise, monkeypatch, storage, shape, axes, options):
    monkeypatch.setattr("napari_mixtures.io.lazy_files.CHUNK_BYTES", 2000)
    pixels = noise(*shape)
    tifffile.imwrite(path, pixels, **storage, **options)
    scan = nm.read(path)
    assert (scan.axes, scan.unit, scan.nodata) == (axes, None, None)
    assert_array_equal(scan.data, pixels)
    assert_array_equal(scan.data[..., 1::3], pixels[..., 1::3])


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((40, 50, 3), "uint8", {"compression": "jpeg", "tile": (16, 16)}),
        ((40, 50), "bool", {}),
        ((6, 40, 50), "float32", {"volumetric": True, "tile": (4, 16, 16)}),
        ((6, 40, 50), "uint8", {"imagej": True, "truncate": True}),
        ((1, 1, 40, 50, 1), "int8", {}),
    ],
)
def test_rarer_kinds_agree_with_tifffile(path, noise, shape, dtype, options):
    tifffile.imwrite(path, (noise(*shape) // 100).astype(dtype), **options)
    assert_array_equal(nm.read(path).data, tifffile.imread(path).squeeze())


def test_imagej_hyperstack(path, noise):
    pixels = noise(3, 4, 2, 8, 9)
    about = {"axes": "TZCYX", "spacing": 2.5, "unit": "micron", "finterval": 2, "tunit": "min"}
    about["Labels"] = ["DNA", "actin"] * 12
    tifffile.imwrite(path, pixels, imagej=True, resolution=(4, 2), metadata=about)
    scan = nm.read(path)
    assert (scan.axes, scan.spacing, scan.unit) == ("tzcyx", (2.5, 0.5, 0.25), "µm")
    assert (scan.frame_interval, scan.channel_names) == (120, ("DNA", "actin"))
    assert_array_equal(scan.data, pixels)


def test_ome_pyramid(tmp_path, noise):
    path, pixels = tmp_path / "a.ome.tif", noise(2, 5, 64, 48)
    about = {"axes": "CZYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.3, "PhysicalSizeZ": 900}
    about |= {"PhysicalSizeZUnit": "nm", "Channel": {"Name": ["DNA", "α"]}}
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, subifds=1, tile=(16, 16), compression="zlib", metadata=about)
        writer.write(pixels[..., ::2, ::2], subfiletype=1)
    scan = nm.read(path)
    assert (scan.axes, scan.spacing, scan.unit) == ("czyx", (0.9, 0.3, 0.2), "µm")
    assert (scan.name, scan.channel_names) == ("a", ("DNA", "α"))
    assert_array_equal(scan.data, pixels)
    assert_array_equal(*scan.levels, pixels[..., ::2, ::2])


def test_channels_with_colours_become_one_axis(path, noise):
    pixels = noise(2, 8, 9, 3)
    tifffile.imwrite(path, pixels, ome=True, photometric="rgb", metadata={"axes": "CYXS"})
    scan = nm.read(path)
    assert scan.axes == "yxc"
    assert_array_equal(scan.data, np.concatenate(pixels, axis=-1))


def test_ome_over_two_files(tmp_path, noise):
    pixels = noise(2, 8, 9)
    planes = "".join(
        f'<TiffData FirstZ="{i}" IFD="0" PlaneCount="1"><UUID FileName="{i}.tif">u{i}</UUID>'
        "</TiffData>"
        for i in range(2)
    )
    for i, plane in enumerate(pixels):
        xml = (
            f'<?xml version="1.0"?><OME UUID="u{i}"><Image><Pixels DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="9" SizeY="8" SizeZ="2" SizeC="1" SizeT="1">{planes}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{i}.tif", plane, description=xml, metadata=None)
    assert_array_equal(nm.read(tmp_path / "0.tif").data, pixels)
    (tmp_path / "1.tif").unlink()
    with pytest.raises(ValueError, match="incomplete"):
        nm.read(tmp_path / "0.tif")


@pytest.mark.parametrize(("ome", "axes"), [(False, "zyx"), (True, "tyx")])
def test_like_series_are_stacked(path, noise, ome, axes):
    pixels = noise(5, 8, 9)
    with tifffile.TiffWriter(path, ome=ome) as writer:
        for plane in pixels:
            writer.write(plane)
    assert nm.read(path).axes == axes
    assert_array_equal(nm.read(path).data, pixels)
    assert_array_equal(nm.read(path, item=3).data, pixels[3])


@pytest.mark.parametrize("about", [{}, {"axes": "CYX"}])
def test_appended_arrays_are_not_compared_in_pairs(path, noise, monkeypatch, about):
    pixels = noise(6, 2, 8, 9)
    for frame in pixels:
        tifffile.imwrite(path, frame, append=True, metadata=about)
    with monkeypatch.context() as patch:
        patch.delattr(tifffile.TiffFile, "series")
        assert nm.read(path).axes == "zcyx"
        assert_array_equal(nm.read(path).data, pixels)
    tifffile.imwrite(path, noise(6, 8, 9), append=True)
    assert_array_equal(nm.read(path).data, pixels)


def test_geotiff(path, noise):
    tags = [
        (33550, "d", 3, (30, 20, 0)),
        (33922, "d", 6, (0, 0, 0, 1000, 5000, 0)),
        (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3076, 0, 1, 9001)),
        (42113, "s", 0, "-9999.9"),
    ]
    tifffile.imwrite(path, noise(8, 9, dtype="float32"), extratags=tags)
    scan = nm.read(path)
    assert (scan.spacing, scan.unit, scan.origin) == ((20, 30), "m", (-4990, 1015))
    assert scan.nodata == float(np.float32(-9999.9))


@pytest.mark.parametrize(
    ("keys", "step", "unit"),
    [
        ({1024: 1, 3072: 32617}, 30, "m"),
        ({1024: 1, 3072: 2264}, 30 * 1200 / 3937 / 0.3048, "ft"),
        ({1024: 1, 3072: 2222}, 30, "ft"),
        ({1024: 1, 3072: 32767, 3076: 9036}, 30_000, "m"),
        ({1024: 1, 3072: 32767}, 30, None),
        ({1024: 2, 2048: 4326}, 30, "deg"),
        ({1025: 1}, 30, None),
    ],
)
def test_a_maps_unit_is_its_projections(path, noise, keys, step, unit):
    directory = [1, 1, 0, len(keys), *(n for key, code in keys.items() for n in (key, 0, 1, code))]
    tags = [(33550, "d", 3, (30, 30, 0)), (34735, "H", len(directory), directory)]
    tifffile.imwrite(path, noise(8, 9), extratags=tags)
    assert (nm.read(path).spacing, nm.read(path).unit) == (pytest.approx((step, step), 1e-9), unit)


@pytest.mark.parametrize(
    ("per", "dots", "step"),
    [
        *(("INCH", dots, None) for dots in (1, 72, 95.9866, 110, 192, 220, 330, 1200)),
        *(("CENTIMETER", dots, None) for dots in (1, 28, 28.35, 37.8, 86.61, 118, 118.11)),
        *(("INCH", 25.4 / step, step) for step in (0.001, 0.05, 0.1, 0.2, 0.3)),
        ("CENTIMETER", 500, 0.02),
    ],
)
def test_a_print_resolution_is_no_pixel_size(path, noise, per, dots, step):
    tifffile.imwrite(path, noise(8, 9), resolution=(dots, dots), resolutionunit=per)
    scan = nm.read(path)
    assert (scan.unit, SCALE_DOUBT in scan.metadata) == ("mm" if step else None, not step)
    assert_allclose(scan.spacing, step or 1)


def test_nor_is_it_once_imagej_has_saved_it(path, noise):
    about = {"unit": "inch"}
    tifffile.imwrite(path, noise(8, 9), imagej=True, resolution=(300, 300), metadata=about)
    assert (nm.read(path).spacing, nm.read(path).unit) == ((1, 1), None)


def test_imagej_calibration(path, noise):
    values = noise(5, 8, 9, dtype="int16") * 9 - 1024
    stored = (values.astype(int) + 32768).astype("uint16")
    tifffile.imwrite(path, stored, imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0})
    assert_array_equal(nm.read(path).data.compute(), values, strict=True)
    tifffile.imwrite(path, stored, imagej=True, metadata={"cf": 0, "c0": -3, "c1": 0.5})
    assert_array_equal(nm.read(path).data, stored / 2 - 3)


def test_ome_frames_have_their_own_times(path, noise):
    planes = {"DeltaT": [100, 300, 400, 1000], "DeltaTUnit": ["ms"] * 4}
    about = {"axes": "TYX", "TimeIncrement": 0.2, "Plane": planes}
    tifffile.imwrite(path, noise(4, 8, 9), ome=True, photometric="minisblack", metadata=about)
    assert_allclose(nm.read(path).times, [0, 0.2, 0.3, 0.9])
    assert nm.read(path).frame_interval == 0.3


def test_palette_photograph_gives_colours(path, noise):
    indices, palette = noise(30, 40, dtype="uint8"), noise(3, 256)
    tifffile.imwrite(path, indices, colormap=palette * 257)
    assert_array_equal(nm.read(path).data, palette.T[indices])
    assert_array_equal(nm.read(path, item="indices").data, indices)


def test_strips_are_gathered_into_chunks(path):
    tifffile.imwrite(path, np.zeros((2, 2048, 1024), "uint16"), rowsperstrip=1, compression="zlib")
    assert nm.read(path).data.chunksize == (1, 1024, 1024)


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"ome": True}, {"metadata": None, "compression": "lzw"}]
)
def test_a_cut_anywhere_is_refused_or_loses_nothing(path, noise, options):
    pixels = noise(5, 12, 13)
    tifffile.imwrite(path, pixels, **options)
    whole, axes, refused = path.read_bytes(), nm.read(path).axes, 0
    for size in range(1, len(whole), 41):
        path.write_bytes(whole[:size])
        try:
            scan = nm.read(path)
        except nm.ReadError:
            refused += 1
        else:
            assert scan.axes == axes
            assert_array_equal(scan.data, pixels)
    assert refused > 30


@pytest.mark.parametrize("pages", [2, 3, 4, 5, 9])
@pytest.mark.parametrize("metadata", [None, {}])
def test_plain_pages_are_guessed_to_be_slices(path, noise, pages, metadata):
    tifffile.imwrite(path, noise(pages, 8, 9), photometric="minisblack", metadata=metadata)
    scan = nm.read(path)
    assert (scan.axes, scan.metadata["guessed_axes"]) == ("zyx", True)


@pytest.mark.parametrize("dialect", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize("axes", ["zyx", "tyx", "cyx", "yx"])
def test_named_axes_are_no_guess(path, noise, dialect, axes):
    pixels = noise(*(2, 8, 9)[-len(axes) :])
    tifffile.imwrite(path, pixels, metadata={"axes": axes.upper()}, **dialect)
    scan = nm.read(path)
    assert (scan.axes, scan.metadata.get("guessed_axes")) == (axes, None)


def test_guessed_slices_still_take_a_nifti_mask_by_the_names_of_its_axes(path, noise):
    cube = noise(6, 6, 6)
    tifffile.imwrite(path, cube)
    sitk.WriteImage(sitk.ReadImage(path), mask := path.with_suffix(".nii"))
    assert_array_equal(align_to_image(nm.read(mask), nm.read(path)).array, cube)
