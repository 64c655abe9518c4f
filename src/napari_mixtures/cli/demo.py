"""`demo` without a viewer: the simulated pullback's results, and a picture of them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ..data.atomic import refuse_existing, staged
from ..data.progress import part
from ..despeckling.api import despeckle
from ..despeckling.result import Despeckled
from ..io.records import read_record
from ..io.writing.api import write
from ..measurement.classes import measure
from ..measurement.tables import write_csv
from ..samples.ivus import pullback
from ..segmentation.api import fit, segment
from ..segmentation.result import Segmentation
from .terminal import Terminal

SETTINGS = {"command": "demo"}
FILES = ("segmented.ome.zarr", "despeckled.ome.zarr", "model.json", "measurements.csv")
# The overview's layout, in pixels.
MARGIN = 16
LINE_HEIGHT = 32
LONG_VIEW_HEIGHT = 160


def demo(terminal: Terminal, output: Path, overwrite: bool) -> None:
    """Segment and despeckle a simulated pullback, and write the results to the folder `output`."""
    paths = [output / f"pullback_{name}" for name in FILES] + [output / "overview.png"]
    labels, filtered, model, table, picture = paths
    earlier = labels.exists() and read_record(labels).get("settings", {}).get("command") == "demo"
    if not (overwrite or earlier):
        for path in paths:
            refuse_existing(path)
    with terminal.bar("Simulated IVUS pullback") as progress:
        sample = pullback()
        count = len(sample.names)
        fitted = fit(sample.scan, classes=count, progress=part(progress, 0.1, 0.4))
        named = fitted.renamed(dict(enumerate(sample.names, 1)))
        result = segment(sample.scan, named, progress=part(progress, 0.4, 0.6))
        despeckled = despeckle(sample.scan, named, progress=part(progress, 0.6, 0.9))
        write(result, labels, settings=SETTINGS, overwrite=True)
        write(despeckled, filtered, settings=SETTINGS, overwrite=True)
    named.save(model, overwrite=True)
    write_csv(measure(result), table)
    with staged(picture, overwrite=True) as stand_in:
        overview(result, despeckled).save(stand_in)
    terminal.say("Segmented and despeckled a simulated IVUS pullback:")
    for path in paths:
        terminal.say(f"  {path}")


def overview(result: Segmentation, despeckled: Despeckled) -> Image.Image:
    """Draw the middle slice above a longitudinal cut, each raw, despeckled and labelled."""
    classes, (depth, height, width) = result.model.classes, result.labels.shape
    colours = np.zeros((result.model.ids.max() + 1, 3), np.uint8)
    colours[result.model.ids] = [ImageColor.getrgb(tissue.colour) for tissue in classes]
    panels = {
        "Simulated IVUS": result.scan.data,
        "Despeckled": despeckled.filtered.clip(0, 255).astype(np.uint8),
        "Classes": colours[result.labels],
    }
    long_view_top = LINE_HEIGHT + height + LINE_HEIGHT
    size = (
        3 * (width + MARGIN) + MARGIN,
        long_view_top + LONG_VIEW_HEIGHT + LINE_HEIGHT + MARGIN // 2,
    )
    picture = Image.new("RGB", size, "#262930")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for column, (title, volume) in enumerate(panels.items()):
        left = MARGIN + column * (width + MARGIN)
        pen.text((left, LINE_HEIGHT // 2), title, "white", font, "lm")
        picture.paste(Image.fromarray(volume[depth // 2]), (left, LINE_HEIGHT))
        pen.text((left, long_view_top - LINE_HEIGHT // 2), "Along the vessel", "white", font, "lm")
        cut = Image.fromarray(volume[:, height // 2])
        picture.paste(
            cut.resize((width, LONG_VIEW_HEIGHT), Image.Resampling.NEAREST), (left, long_view_top)
        )
    left, middle = MARGIN, long_view_top + LONG_VIEW_HEIGHT + LINE_HEIGHT * 2 // 3
    for tissue in classes:
        pen.rectangle((left, middle - 7, left + 14, middle + 7), tissue.colour)
        pen.text((left + 22, middle), tissue.name, "white", font, "lm")
        left += 22 + round(font.getlength(tissue.name)) + 2 * MARGIN
    return picture
