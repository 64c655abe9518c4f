"""Print the tables in docs/ultrasound-methods.md, and draw the picture of a border."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage, stats

import napari_mixtures as nm

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from echoes import PROBE, rf_lines
from phantoms import disc, speckled

PICTURE = Path(__file__).parents[1] / "images" / "ultrasound-maps.png"
SHAPE = (384, 384)


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|")


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def uniform() -> None:
    rng = np.random.default_rng(0)
    header("Speckle", "Map", "Median", "Middle half")
    cases = [
        (f"Nakagami, m = {m}", "nakagami_m", stats.nakagami.rvs(m, size=SHAPE, random_state=rng))
        for m in (0.6, 1, 1.8)
    ]
    for k in (0, 1):
        scatter = np.sqrt(rng.gamma(2, 1 / 2, SHAPE)) * rng.normal(size=(2, *SHAPE))
        cases.append(
            (f"Homodyned K, α = 2, k = {k}", "hk_alpha", np.hypot(k + scatter[0], scatter[1]))
        )
    for title, name, image in cases:
        low, median, high = np.quantile(
            nm.envelope_maps(image).maps[name], [0.25, 0.5, 0.75]
        ).tolist()
        row(title, f"`{name}`", median, f"{low:.2f} to {high:.2f}")


def borders() -> None:
    truth = 1 + disc(SHAPE[0], 100)
    rim = ndimage.maximum_filter(truth, 7) != ndimage.minimum_filter(truth, 7)
    header("Contrast", "Sliding window", "Weighed by posteriors")
    for decibels in (6, 12, 20):
        image = speckled(truth, (1, 10 ** (decibels / 20)), 1)
        maps = [nm.envelope_maps(image, tissues=tissues).nakagami_m for tissues in (None, "auto")]
        row(f"{decibels} dB", *(float(np.median(values[rim])) for values in maps))
        if decibels == 12:
            figure, panels = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
            panels[0].imshow(nm.log_compress(image, dynamic_range_db=45), cmap="gray")
            for panel, values in zip(panels[1:], maps, strict=True):
                shown = panel.imshow(values, cmap="turbo", vmin=0.4, vmax=1.6)
            titles = ("Two tissues, both with m = 1", "Sliding window", "Weighed by posteriors")
            for panel, title in zip(panels, titles, strict=True):
                panel.set_title(title, fontsize=10)
                panel.set_axis_off()
            figure.colorbar(shown, label="Nakagami m")
            figure.savefig(PICTURE, dpi=90)


def attenuation() -> None:
    referred = {"phantom": rf_lines(0.5, lines=512, seed=9), "phantom_attenuation": 0.5}
    header("True attenuation", "No phantom", "Phantom", 'Phantom, `"level"`')
    for truth in (0.3, 0.6, 1.0):
        ways = ({}, referred, referred | {"attenuation_from": "level"})
        maps = (
            nm.spectral_maps(rf_lines(truth, lines=256), **PROBE, **way).attenuation for way in ways
        )
        row(
            f"{truth:g}",
            *(f"{np.nanmean(values):.2f} ± {np.nanstd(values):.2f}" for values in maps),
        )


if __name__ == "__main__":
    uniform()
    borders()
    attenuation()
