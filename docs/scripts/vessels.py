"""The figure and the Dice scores in vessels.md, from the simulated pullback."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import napari_mixtures as nm
from napari_mixtures.samples.ivus import pullback

sample = pullback()
vessel = nm.trace_vessel(sample.scan)
table, frame = vessel.table, vessel.narrowest_frame
figure, (picture, plot) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
picture.imshow(sample.scan.data[frame], cmap="gray")
picture.set(title=f"Frame {frame}, the narrowest", xticks=[], yticks=[])
for name, least, colour in (("vessel", 2, "#f2b134"), ("lumen", 3, "#e4572e")):
    found, true = vessel.labels >= least, sample.anatomy >= least
    areas = true.sum(axis=(1, 2))
    dice = 2 * (found & true).sum(axis=(1, 2)) / (found.sum(axis=(1, 2)) + areas)
    print(f"{name}: mean Dice {np.mean(dice):.3f}")
    picture.fill(*vessel.contours[name][frame].T[::-1], fill=False, color=colour, linewidth=1.5)
    plot.plot(table["distance_mm"], table[f"{name}_area_mm2"], color=colour, label=name)
    plot.plot(table["distance_mm"], areas * sample.scan.step("x") ** 2, "k.", markersize=4)
plot.plot([], [], "k.", markersize=4, label="truth")
plot.set(xlabel="Distance (mm)", ylabel="Area (mm²)", ylim=(0, None))
plot.legend(frameon=False)
figure.savefig(Path(__file__).parents[1] / "images" / "vessel.png", dpi=100)
