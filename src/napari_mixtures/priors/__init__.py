"""Spatial priors: functions from per-pixel class likelihoods to posterior probabilities.

To add a kind, write a subclass of `Prior` in a new file here and list it in `_KINDS`.
"""

from pkgutil import resolve_name

from .base import Evidence, Prior

__all__ = ["PRIORS", "Evidence", "Prior"]

_KINDS = (
    "independent:Independent",
    "potts:Potts",
    "box_potts:BoxPotts",
    "ensemble_potts:EnsemblePotts",
    "contextual:Contextual",
)
PRIORS: dict[str, type[Prior]] = {
    kind.name: kind for kind in (resolve_name(f"{__name__}.{line}") for line in _KINDS)
}
"""The priors that a model file can hold, by name. An atlas belongs to one image, so is absent."""
