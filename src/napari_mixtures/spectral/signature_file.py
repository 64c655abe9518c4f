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


def _built(document: dict[str, Any]) -> Signatures:
    stored = {key: value for key, value in document.items() if key not in SIGNATURE_FILE.header}
    signatures = validated(Signatures, stored)
    used, count, materials = signatures.used, signatures.channels, signatures.materials
    among = len(set(used)) == len(used) > 0 and max(used) < count <= MAX_CHANNELS
    require(among, f"the channels used must be different ones of {count}, up to {MAX_CHANNELS}")
    each = {len(signatures.band_names), *(len(one.means) for one in materials)} == {len(used)}
    require(each, f"each of the {len(used)} bands needs a name, and a mean in each material")
    require(len({one.id for one in materials}) == len(materials), "two materials have the same ID")
    for one in materials:
        _check_material(one)
    return signatures


def _check_material(one: Material) -> None:
    bands, matrix = len(one.means), one.correlations
    matched = one.deviations.shape == one.weights.shape == (bands,) and matrix.shape == (bands,) * 2
    require(matched, f"{bands} means need as many deviations, weights and correlations")
    require(one.deviations.min() >= 1e-30, "the deviations must be greater than 0")
    summed = one.weights.min() >= 0 and abs(one.weights.sum() - 1) < 1e-4
    require(summed, f"the weights sum to {one.weights.sum():g}, and must be shares of 1")
    unit = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
    sound = unit and np.linalg.eigvalsh(matrix)[0] >= 1e-12
    require(sound, "the correlations are not a positive definite correlation matrix")


SIGNATURE_FILE = JsonFile("signatures", 1, _built)
