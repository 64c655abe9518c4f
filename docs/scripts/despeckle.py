"""Print the table in docs/ultrasound-methods.md, and draw the picture in docs/despeckle.md."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data, restoration

import napari_mixtures as nm
from napari_mixtures.samples import ivus

PICTURE = Path(__file__).parents[1] / "images" / "despeckle.png"


def speckled(echo: np.ndarray, grain: tuple[float, float], seed: int = 0) -> np.ndarray:
    """The echo times Rayleigh speckle of mean 1."""
    field = np.random.default_rng(seed).normal(size=(2, *echo.shape))
    amplitude = np.hypot(*ndimage.gaussian_filter(field, (0, *grain)))
    return echo * amplitude / amplitude.mean()


def non_local_means(image: np.ndarray, strength: float) -> np.ndarray:
    smooth = np.exp(restoration.denoise_nl_means(np.log(image), 7, 11, h=strength, sigma=0.64))
    return smooth * image.mean() / smooth.mean()


def table() -> None:
    classes = np.maximum(ivus.pullback(frames=1).labels[0], 1)
    echoes = {
        "Vessel": 20 * ivus.ECHO_AMPLITUDES[classes - 1],
        "Photograph": 12 + 0.7 * data.coins(),
    }
    print("| Image | Blur of speckle | Default | As published | Gaussian | Non-local means |")
    print("| --- " * 6 + "|")
    for name, echo in echoes.items():
        for grain in ((0, 0), (1, 1), (0.7, 2)):
            image = speckled(echo, grain)
            methods = (
                [nm.despeckle(image).filtered],
                [nm.despeckle(image, filter="published").filtered],
                [ndimage.gaussian_filter(image, width) for width in (1, 1.5, 2, 3, 4, 6)],
                [non_local_means(image, strength) for strength in (0.15, 0.2, 0.3, 0.4, 0.5)],
            )
            errors = (
                min(np.mean((filtered - echo) ** 2) for filtered in tries) for tries in methods
            )
            scores = " | ".join(f"{10 * np.log10(200**2 / error):.1f}" for error in errors)
            print(f"| {name} | {grain[0]:g} x {grain[1]:g} px | {scores} |")


def picture() -> None:
    frame = ivus.pullback(frames=1).scan.data[0]
    panels = {
        "Simulated frame": frame,
        "Default": nm.despeckle(frame).filtered,
        "As published": nm.despeckle(frame, filter="published").filtered,
    }
    sheet = Image.fromarray(np.hstack(list(panels.values())).round().astype(np.uint8))
    for index, title in enumerate(panels):
        ImageDraw.Draw(sheet).text((index * len(frame) + 4, 2), title, 255, font_size=14)
    sheet.save(PICTURE, optimize=True)


if __name__ == "__main__":
    picture()
    table()
