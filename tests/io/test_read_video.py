from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_mixtures as nm


def cine(count=40):
    """A bar that moves a pixel a frame, over a ramp."""
    frames = np.tile(np.linspace(0, 120, 48).astype("uint8")[:, None], (count, 1, 64))
    for t, frame in enumerate(frames):
        frame[:, t : t + 8] = 255
    return frames


def save(path, frames, codec, pixels="yuv420p", ticks=None, options=None, **container):
    given = {2: "gray" if frames.dtype == "uint8" else "gray16le", 3: "rgb24"}[frames.ndim - 1]
    with av.open(str(path), "w", options=container) as file:
        stream = file.add_stream(codec, 25, options={"g": "6"} | (options or {}))
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, stream.bit_rate = pixels, 2_000_000
        for t, plane in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(plane, given)
            frame.pts, frame.time_base = t if ticks is None else ticks[t], Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", {"bf": "3"}),
        ("a.mp4", "libx264", "yuv420p", {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}),
        ("a.avi", "libx264", "yuv420p", {"x264-params": "bframes=3:b-adapt=0"}),
        ("a.avi", "mpeg4", "yuv420p", {"bf": "2"}),
        ("a.mov", "mpeg4", "yuv420p", {"bf": "2"}),
        ("a.avi", "mjpeg", "yuvj420p", {}),
    ],
)
def test_every_frame_in_any_order(tmp_path, name, codec, pixels, options):
    frames = cine()
    scan = nm.read(save(tmp_path / name, frames, codec, pixels, options=options))
    assert (scan.axes, scan.unit, scan.metadata["lossy"]) == ("tyx", None, True)
    assert (scan.frame_interval, scan.frame_times) == (0.04, ())
    whole = scan.data.compute()
    assert np.abs(whole - frames.astype(int)).mean(axis=(1, 2)).max() < 2
    for t in (39, 17, 18, 0, 11, 23):
        assert_array_equal(scan.data[t], whole[t])


@pytest.mark.parametrize(
    ("codec", "pixels", "shape", "dtype"),
    [
        ("rawvideo", "bgr24", (5, 20, 30, 3), "uint8"),
        ("rawvideo", "gray", (5, 20, 30), "uint8"),
        ("ffv1", "gray16le", (5, 20, 30), "uint16"),
        ("rawvideo", "gray", (1, 20, 30), "uint8"),
    ],
)
def test_lossless_is_exact(tmp_path, noise, codec, pixels, shape, dtype):
    frames = noise(*shape, dtype=dtype)
    scan = nm.read(save(tmp_path / "a.avi", frames, codec, pixels))
    assert_array_equal(scan.data.compute(), frames.squeeze(), strict=True)
    assert "lossy" not in scan.metadata


def test_a_palette_holds_after_a_seek(tmp_path, noise):
    indices = noise(6, 20, 32, dtype="uint8")
    palette = np.full((256, 4), 255, "uint8")
    palette[:, 1:] = np.arange(255, -1, -1)[:, None]
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("rawvideo", 25, height=20, width=32, pix_fmt="pal8")
        for plane in indices:
            file.mux(stream.encode(av.VideoFrame.from_ndarray((plane, palette), "pal8")))
    assert_array_equal(nm.read(tmp_path / "a.avi").data, 255 - indices)


def test_colour_in_one_frame_is_kept(tmp_path):
    frames = np.repeat(cine()[..., None], 3, axis=-1)
    frames[31, 10:30, 10:30] = (200, 0, 0)
    scan = nm.read(save(tmp_path / "a.mp4", frames, "libx264"))
    assert scan.axes == "tyxc"
    assert_allclose(scan.data[31, 20, 20].compute(), (200, 0, 0), atol=15)


@pytest.mark.parametrize("name", ["a.avi", "a.mp4"])
def test_dropped_frames_leave_true_times(tmp_path, name):
    ticks = [0, 1, 2, 5, 6, 7]
    scan = nm.read(save(tmp_path / name, cine(6), "mpeg4", ticks=ticks))
    assert_allclose(scan.times, np.divide(ticks, 25))


@pytest.mark.parametrize(
    ("name", "container"), [("a.avi", {}), ("a.mp4", {"movflags": "faststart"})]
)
def test_a_video_cut_between_frames_is_refused(tmp_path, name, container):
    path = save(tmp_path / name, cine(), "mpeg4", **container)
    with av.open(str(path)) as file:
        end = [packet.pos + packet.size for packet in file.demux() if packet.size][30]
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(nm.ReadError, match="truncated"):
        nm.read(path)


def test_a_tag_that_is_not_utf_8(tmp_path):
    path = save(tmp_path / "a.avi", cine(3), "mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert nm.read(path).size("t") == 3


def test_a_playlist_is_not_followed(tmp_path):
    save(tmp_path / "private.avi", cine(3), "mpeg4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.avi\n")
    with pytest.raises(nm.ReadError, match="not an AVI"):
        nm.read(tmp_path / "a.mp4")


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("layout", ["gray", "gbrp", "yuv444p"])
def test_10_and_12_bits_keep_their_values(tmp_path, rng, layout, bits):
    shape = (3, 20, 32, 3) if layout == "gbrp" else (3, 20, 32)
    frames = rng.integers(0, 2**bits, shape).astype("uint16")
    pixel_format = f"{layout}{bits}le"
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("ffv1", 25, height=20, width=32, pix_fmt=pixel_format)
        for pixels in frames:
            frame = av.VideoFrame(32, 20, pixel_format)
            planes = [pixels, *np.full((2, 20, 32), 2 ** (bits - 1), "uint16")]
            planes = [pixels[..., i] for i in (1, 2, 0)] if layout == "gbrp" else planes
            for plane, values in zip(frame.planes, planes, strict=False):
                plane.update(np.pad(values, [(0, 0), (0, plane.line_size // 2 - 32)]))
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    scan = nm.read(tmp_path / "a.avi")
    assert (scan.data.shape, scan.is_colour) == (shape, layout == "gbrp")
    if layout.startswith("yuv"):  # As at 8 bits, video levels 16 to 235 span the whole range.
        shown = (frames / 2 ** (bits - 8) - 16) / 219 * (2**bits - 1)
        assert_allclose(scan.data, shown.clip(0, 2**bits - 1), atol=2**bits / 200)
    else:
        assert_array_equal(scan.data.compute(), frames, strict=True)
