"""Signatures as versioned JSON."""

import os
from typing import Any

import numpy as np

from ..data.checks import MAX_CHANNELS
from ..model.json_file import JsonFile, require, validated
from .signatures import Material, Signatures


def load_signatures(path: str | os.PathLike[str]) -> Signatures:
    """Read a file of spectral signatures.

    Parameters
    ----------
    path : str or Path
        A file that `Signatures.save` wrote.

    Returns
    -------
    Signatures

    Raises
    ------
    ValueError
        If the file is missing, damaged, or from a later release.

    Examples
    --------
    >>> result = nm.classify_spectra(scene, nm.load_signatures("coast.json"))  # doctest: +SKIP
    """
    return SIGNATURE_FILE.load(path)


def _from_document(document: dict[str, Any]) -> Signatures:
    """The signatures in a parsed JSON document. Raises `ValueError` if they are inconsistent."""
    stored = {key: value for key, value in document.items() if key not in SIGNATURE_FILE.header}
    signatures = validated(Signatures, stored)
    used, count, materials = signatures.used, signatures.channels, signatures.materials
    valid_channels = len(set(used)) == len(used) > 0 and max(used) < count <= MAX_CHANNELS
    require(
        valid_channels, f"the channels used must be different ones of {count}, up to {MAX_CHANNELS}"
    )
    band_counts = {len(signatures.band_names), *(len(material.means) for material in materials)}
    consistent = band_counts == {len(used)}
    require(consistent, f"each of the {len(used)} bands needs a name, and a mean in each material")
    require(
        len({material.id for material in materials}) == len(materials),
        "two materials have the same ID",
    )
    for material in materials:
        _check_material(material)
    return signatures


def _check_material(material: Material) -> None:
    """Raise a `ValueError` unless the material's arrays agree in size and describe a Gaussian."""
    bands, matrix = len(material.means), material.correlations
    matched = (
        material.deviations.shape == material.weights.shape == (bands,)
        and matrix.shape == (bands,) * 2
    )
    require(matched, f"{bands} means need as many deviations, weights and correlations")
    require(material.deviations.min() >= 1e-30, "the deviations must be greater than 0")
    summed = material.weights.min() >= 0 and abs(material.weights.sum() - 1) < 1e-4
    require(summed, f"the weights sum to {material.weights.sum():g}, and must be shares of 1")
    unit = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
    positive_definite = unit and np.linalg.eigvalsh(matrix)[0] >= 1e-12
    require(positive_definite, "the correlations are not a positive definite correlation matrix")


SIGNATURE_FILE = JsonFile("signatures", 1, _from_document)
