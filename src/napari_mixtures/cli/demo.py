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
MARGIN, LINE, LONG_VIEW = 16, 32, 160


def demo(terminal: Terminal, output: Path, overwrite: bool) -> None:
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
        clean = despeckle(sample.scan, named, progress=part(progress, 0.6, 0.9))
        write(result, labels, settings=SETTINGS, overwrite=True)
        write(clean, filtered, settings=SETTINGS, overwrite=True)
    named.save(model, overwrite=True)
    write_csv(measure(result), table)
    with staged(picture, overwrite=True) as stand_in:
        overview(result, clean).save(stand_in)
    terminal.say("Segmented and despeckled a simulated IVUS pullback:")
    for path in paths:
        terminal.say(f"  {path}")


def overview(result: Segmentation, clean: Despeckled) -> Image.Image:
    """The middle slice over a cut along the vessel: as it is, despeckled, and in classes."""
    classes, (depth, height, width) = result.model.classes, result.labels.shape
    colours = np.zeros((result.model.ids.max() + 1, 3), np.uint8)
    colours[result.model.ids] = [ImageColor.getrgb(one.colour) for one in classes]
    panels = {
        "Simulated IVUS": result.scan.data,
        "Despeckled": clean.filtered.clip(0, 255).astype(np.uint8),
        "Classes": colours[result.labels],
    }
    below = LINE + height + LINE
    size = (3 * (width + MARGIN) + MARGIN, below + LONG_VIEW + LINE + MARGIN // 2)
    picture = Image.new("RGB", size, "#262930")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for column, (title, volume) in enumerate(panels.items()):
        left = MARGIN + column * (width + MARGIN)
        pen.text((left, LINE // 2), title, "white", font, "lm")
        picture.paste(Image.fromarray(volume[depth // 2]), (left, LINE))
        pen.text((left, below - LINE // 2), "Along the vessel", "white", font, "lm")
        cut = Image.fromarray(volume[:, height // 2])
        picture.paste(cut.resize((width, LONG_VIEW), Image.Resampling.NEAREST), (left, below))
    left, middle = MARGIN, below + LONG_VIEW + LINE * 2 // 3
    for one in classes:
        pen.rectangle((left, middle - 7, left + 14, middle + 7), one.colour)
        pen.text((left + 22, middle), one.name, "white", font, "lm")
        left += 22 + round(font.getlength(one.name)) + 2 * MARGIN
    return picture
