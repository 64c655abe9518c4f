"""Write simulated frames, unwrapped, for train.py: python simulate.py FOLDER FIRST LAST.

Each of the files FIRST to LAST holds 1,000 frames, and depends on its number alone.
"""

import sys
from pathlib import Path

import numpy as np
from anatomy import ANGLE, RandomDraws
from consoles import frames, other_picture, scan_converted

from napari_mixtures.ultrasound.vessel.catheter import Catheter
from napari_mixtures.ultrasound.vessel.polar_frame import PolarFrame
from napari_mixtures.ultrasound.vessel.rays import ANGLES, RAYS, SAMPLES, Rays

FRAMES = 1000
NOT_IVUS = 0.09
"""The share of the examples that are not IVUS frames."""


def example(seed):
    """One training example: uint8 features, three borders' positions, and the shadow.

    They are (rays, samples, 4), (3, rays) and (rays, samples). The borders are those of the lumen,
    the vessel and the ring-down, and are NaN if the picture is not IVUS.
    """
    draw = RandomDraws(seed)
    other = draw.chance(NOT_IVUS)
    pictures, truth, ring = ([other_picture(draw)], None, 0) if other else frames(draw)
    half = len(pictures[0]) / 2
    # Neither the catheter's axis nor the end of the field is ever found exactly.
    off = draw.normal(2) * (0.03 if draw.chance(0.06) else 0.003)
    reach = draw(0.95, 1.05) if draw.chance(0.7) else draw(0.75, 1.4)
    if truth:
        off *= min(1, 0.5 * truth.lumen.min() / np.hypot(*off))
        reach = min(max(reach, truth.vessel.max()), truth.catheter / 0.034)
    rays = Rays(Catheter(tuple(half - 0.5 + off * half), 0, reach * half, (1, 1)))
    frame, *others = (PolarFrame.of(rays.unwrap(picture)) for picture in pictures)
    features = frame.features(others)[..., 1:]
    features[..., -1] = (features[..., -1].clip(-1, 1) * 127 + 127) / 255
    borders, shadow = np.full((3, RAYS), np.nan), np.zeros((RAYS, SAMPLES), bool)
    if truth:
        for border, radii in zip(borders, (truth.lumen, truth.vessel, ring), strict=True):
            points = radii * np.exp(1j * ANGLE) - complex(-off[0], off[1])
            radius = np.interp(ANGLES, np.angle(points), np.abs(points), period=2 * np.pi)
            border[:] = rays.position(radius * half)
        if truth.shadow.any():
            shadow = rays.unwrap(scan_converted(truth.shadow, int(2 * half))).mean(axis=0) > 0.5
    return np.rint(features * 255).astype(np.uint8), borders.astype(np.float32), shadow


if __name__ == "__main__":
    folder, first, last = Path(sys.argv[1]), *map(int, sys.argv[2:])
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(first, last + 1):
        made = zip(*(example((number, frame)) for frame in range(FRAMES)), strict=True)
        np.savez(folder / f"{number}.npz", *map(np.array, made))
