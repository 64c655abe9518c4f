"""Tests three claims about speckle, and writes the tables and figure of docs/speckle-evidence.md.

python docs/scripts/claims.py
"""

import re
from importlib.resources import files
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.mixture.families import FAMILIES
from napari_mixtures.samples.rf import SETTINGS, ivus_rf

SEEDS = range(8)
PAGE = Path(__file__).parents[1] / "speckle-evidence.md"
FIGURE = PAGE.parent / "images" / "speckle-evidence.png"
SCANS = {
    "Heart cine, 8 frames": ("examples_ybr_color.dcm", np.s_[:, 70:190, 115:205]),
    "Lymph node": ("examples_jpeg2k.dcm", np.s_[120:330, 100:540]),
}
"""Each of pydicom's files, and a box inside its field of view and clear of its lettering."""


def table(header, rows):
    """Replace the page's table that starts with the same heading."""
    lines = (f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
    pattern = rf"^\| {header[0]} \|.*\n(\|.*\n)*"
    page = re.sub(pattern, "".join(lines), PAGE.read_text("utf-8"), flags=re.MULTILINE)
    PAGE.write_text(page, "utf-8")


def by_frame(frames, mask, **options):
    return nm.compare(frames, axes="tyx", mask=mask, frames=len(SEEDS), **options)


def one_tissue(images):
    """A single distribution on the adventitia, by KS distance."""
    rows = []
    for name, (frames, mask) in images.items():
        result = by_frame(frames, mask, components=1)
        ks = result.summary.set_index("family")["ks"]
        tests = result.welch("ks").set_index(["family", "other"])["p"]
        cells = [f"**{ks[f]:.3f}**" if f == ks.idxmin() else f"{ks[f]:.3f}" for f in FAMILIES]
        p = [f"{tests['gamma', other]:.1g}" for other in ("rayleigh", "nakagami")]
        rows.append([name, *cells, FAMILIES[result.winner.family].title, *p])
    titles = [family.title for family in FAMILIES.values()]
    table(["One tissue", *titles, "Winner", "p, Gamma and Rayleigh", "p, Gamma and Nakagami"], rows)


def counts(results):
    """Gamma mixtures by KL divergence, as a table, and every family as a figure."""
    rows = []
    figure, panels = plt.subplots(2, 3, figsize=(9, 5), sharex=True, layout="constrained")
    for panel, (name, result) in zip(panels.flat, results.items(), strict=True):
        kl = result.summary.pivot(index="components", columns="family", values="kl")
        gamma = result.summary.query("family == 'gamma'")["components"].iloc[0]
        winner = f"{result.winner.components} {FAMILIES[result.winner.family].title}"
        rows.append([name, *(f"{value:.4f}" for value in kl["gamma"]), gamma, winner])
        for family in FAMILIES.values():
            panel.semilogy(kl[family.name], ".-", label=family.title)
        panel.set_title(name, fontsize=10)
    panels[0, 0].legend(fontsize=8)
    figure.supxlabel("components")
    figure.supylabel("KL divergence (nats)")
    figure.savefig(FIGURE, dpi=90)
    table(["Components", *range(1, 8), "Best Gamma count", "Winner"], rows)


def scanner(file, box):
    data = np.asarray(nm.read(str(files("pydicom") / "data/test_files" / file)).data)[box]
    grey = (np.ptp(data, axis=-1) <= 16) & (data[..., 1] < 250)  # No Doppler, nor its white box.
    if data.ndim == 4:
        return by_frame(data[..., 1], grey)
    return nm.compare(data[..., 1], mask=grey)


def main():
    simulated = [ivus_rf(seed) for seed in SEEDS]
    rf, (truth, *_) = np.stack([sample.rf for sample in simulated]), simulated
    detection = {key: getattr(SETTINGS, key) for key in ("sampling_mhz", "band_mhz", "attenuation")}
    raw = nm.envelope(rf, **detection)
    resampled = nm.bmode(rf, "ivus", output="linear").data
    compressed = nm.bmode(rf, "ivus").data

    def tissues(labels, *names):
        return np.isin(labels, [truth.names.index(name) + 1 for name in names])

    # Clear of the media, and of the lines' dim ends.
    polar = tissues(truth.polar_labels, "adventitia") & (np.abs(np.arange(1024) - 900) < 100)
    disc = ndimage.binary_erosion(tissues(truth.labels, "adventitia"), iterations=8)
    one_tissue(
        {
            "Raw envelope": (raw, polar),
            "Resampled to square pixels": (resampled, disc),
            "Resampled, then blurred by 1 pixel": (
                ndimage.gaussian_filter(resampled, (0, 1, 1)),
                disc,
            ),
            "Resampled, then blurred by 3 pixels": (
                ndimage.gaussian_filter(resampled, (0, 3, 3)),
                disc,
            ),
            "Log-compressed": (compressed, disc),
        }
    )
    plaque = tissues(truth.labels, "lumen", "lipid", "fibrous", "calcified")
    results = {
        "Simulated lumen and plaque": by_frame(resampled, plaque),
        "Simulated frame, raw": by_frame(raw, truth.polar_labels > 0),
        "Simulated frame, resampled": by_frame(resampled, truth.labels > 0),
        "Simulated frame, log": by_frame(compressed, truth.labels > 0),
    }
    counts(results | {name: scanner(*source) for name, source in SCANS.items()})


if __name__ == "__main__":
    main()
