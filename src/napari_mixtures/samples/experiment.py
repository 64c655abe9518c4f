"""A small simulated experiment, as a project: nuclei in control wells and in treated ones."""

import os
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..data.scan import Scan
from ..io.formats import absolute
from ..io.writing.api import write
from ..project.api import Project

SHAPE = (320, 400)
PIXEL = 0.65
"""The pixel size in µm, as with a 10x objective on a camera with pixels of 6.5 µm."""
CONDITIONS = {"control": (55, 6.0), "treated": (28, 7.5)}
"""The mean number of nuclei in a field and their mean radius in µm."""
FIELDS = 4
BLURRED = ("treated", 3)
"""The field that is out of focus, for the review to find."""


def sample_project(folder: str | os.PathLike[str]) -> Project:
    """Write eight images into a folder, and a project of them that has no strokes yet.

    Two images have their true labels as full labels. A sample that is there already is opened.

    Parameters
    ----------
    folder : str or Path

    Returns
    -------
    Project

    Examples
    --------
    >>> sample_project("sample").export("results")  # doctest: +SKIP
    """
    folder = absolute(folder)
    project = Project(folder / "nuclei.mixtures")
    if len(project.names) == FIELDS * len(CONDITIONS):
        return project
    rng = np.random.default_rng(0)
    for condition, (count, radius) in CONDITIONS.items():
        for number in range(1, FIELDS + 1):
            blur = 7.0 if (condition, number) == BLURRED else 1.0
            image, truth = field(rng, rng.poisson(count), radius / PIXEL, blur)
            path = Path(folder, "images", f"{condition}_{number}.ome.tif")
            if not path.exists():
                write(Scan(image, "yx", (PIXEL, PIXEL), "µm"), path)
            name = project.add(path, columns={"condition": condition})
            if number == FIELDS:
                project.set_reference(name, truth, class_id=2)
    project.set_class(1, "Background")
    project.set_class(2, "Nuclei")
    return project


def field(
    rng: np.random.Generator, count: int, radius: float, blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate a fluorescence image of elliptical nuclei, which may touch, with Poisson noise.

    Parameters
    ----------
    rng : Generator
    count : int
        The number of nuclei. There are fewer if they do not fit.
    radius, blur : float
        The median radius and the standard deviation of the Gaussian blur, in pixels.

    Returns
    -------
    image : ndarray of uint16, of shape `SHAPE`
    labels : ndarray of uint8, of shape `SHAPE`
        The nuclei, numbered from 1.
    """
    y, x = np.indices(SHAPE)
    labels, brightness = np.zeros(SHAPE, np.uint8), np.zeros(SHAPE)
    for _ in range(4 * count):
        row, column, angle = rng.uniform(0, (*SHAPE, np.pi))
        size, stretch = radius * rng.lognormal(0, 0.12), rng.uniform(1, 1.25)
        along = (x - column) * np.cos(angle) + (y - row) * np.sin(angle)
        across = (y - row) * np.cos(angle) - (x - column) * np.sin(angle)
        depth = 1 - (along / (size * stretch)) ** 2 - (across * stretch / size) ** 2
        inside = depth > 0
        if labels.max() < count and np.mean(labels[inside] > 0) < 0.05:
            labels[inside] = labels.max() + 1
            brightness[inside] = rng.uniform(50, 90) * (0.6 + 0.4 * np.sqrt(depth[inside]))
    chromatin = 1 + 0.8 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 1.5)
    photons = 20 + ndimage.gaussian_filter(brightness * chromatin, blur)
    return (100 + 4 * rng.poisson(photons.clip(0))).astype(np.uint16), labels
