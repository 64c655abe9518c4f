"""Seams, black tiles, scale bars and text are drawn, and not imaged."""

import dask.array as da
import numpy as np
import pytest
from phantoms import disc, nuclei
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import napari_mixtures as nm

IMAGE, INSIDE = nuclei(spread=0.3)
IMAGE = IMAGE.round().clip(1, 254).astype(np.uint8)
COUNT = ndimage.label(INSIDE)[1]


def objects_of(image, **options):
    return nm.find_objects(nm.segment(image, classes="auto", **options), shapes=False)


def with_seams(image, value=0, width=1):
    mosaic = image.copy()
    for start in (53, 126, 199):
        mosaic[start : start + width] = mosaic[:, start : start + width] = value
    return mosaic


def written(image, text, corner, ink=255, size=16, antialiased=False):
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    draw.fontmode = "L" if antialiased else "1"
    draw.text(corner, text, fill=ink, font=ImageFont.load_default(size))
    return np.array(picture)


def with_scale_bar(image, ink=255, **options):
    """The image above a strip of its background, on which are a bar and its label."""
    strip = np.random.default_rng(0).normal(np.median(image), 2, (60, image.shape[1]))
    strip = written(strip.astype(np.uint8), "50 um", (205, 12), ink, **options)
    strip[42:47, 195:265] = ink
    return np.vstack([image, strip])


@pytest.mark.parametrize(("value", "width"), [(0, 1), (0, 3), (255, 2)])
def test_a_seam_cuts_no_nucleus(value, width):
    result = nm.segment(with_seams(IMAGE, value, width), classes="auto")
    assert result.labels.all()
    assert len(nm.find_objects(result).table) == COUNT


def test_a_seam_is_found_on_a_background_that_is_clipped_to_black():
    assert len(objects_of(with_seams(IMAGE.clip(22) - 22)).table) == COUNT


@pytest.mark.parametrize("rows", [np.s_[108:180], np.s_[:72]])
def test_a_black_tile_is_not_in_the_analysed_area(rows):
    tile = np.zeros(IMAGE.shape, bool)
    tile[rows, 108:180] = tile[rows, 180:216][:36] = True
    labels = nm.segment(with_seams(IMAGE * ~tile), classes="auto").labels
    assert np.mean((labels == 0) != tile) < 0.002


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("size", [12, 20])
@pytest.mark.parametrize("inverted", [False, True])
def test_a_scale_bar_and_its_text_are_not_counted(inverted, size, antialiased):
    image, ink = (255 - IMAGE, 0) if inverted else (IMAGE, 255)
    marked = with_scale_bar(image, ink, size=size, antialiased=antialiased)
    objects = objects_of(marked)
    assert len(objects.table) == COUNT
    assert not objects.labels[len(image) :].any()


def test_the_labels_do_not_spell_out_text():
    blank = np.full((40, IMAGE.shape[1]), 60, np.uint8)
    banner = written(blank, "DOE JANE 1970-01-31", (20, 10))
    labels = nm.segment(np.vstack([banner, IMAGE]), padding="auto").labels[:40]
    rows, columns = np.nonzero(banner != blank)
    assert not labels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].any()


def test_saturated_objects_and_a_black_lumen_are_imaged():
    image = (3.0 * IMAGE).clip(0, 255).astype(np.uint8) * ~disc(300, 40)
    fibres = np.zeros(image.shape)
    fibres[20:23, 30:130] = fibres[40:140, 36:39] = 900
    image = (image + ndimage.gaussian_filter(fibres, 1.5)).clip(0, 255).astype(np.uint8)
    assert nm.segment(image, classes=2).labels.all()


def test_a_drawing_keeps_all_its_pixels():
    drawing = with_seams(written(np.full((300, 300), 9, np.uint8), "ALL DRAWN", (60, 20)))
    assert not {"seams", "drawn"} & set(nm.segment(drawing, classes=3).decisions)


def test_drawn_pixels_are_the_same_lazily_and_padding_none_keeps_them():
    image = with_scale_bar(np.tile(IMAGE, (2, 2)))
    image[100:200, 450:560] = image[299:302] = image[:, 511] = 0
    eager = nm.segment(image, classes=2)
    assert {"seams", "drawn"} <= set(eager.decisions)
    assert np.array_equal(
        nm.segment(da.from_array(image, 97), classes=2).labels.compute(), eager.labels
    )
    assert nm.segment(image, classes=2, padding=None).labels.all()
