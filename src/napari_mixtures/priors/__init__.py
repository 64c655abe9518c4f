"""How neighbours bear on a pixel's class. A new kind is one file here and one line in `PRIORS`."""

from pkgutil import resolve_name

from .base import Evidence, Prior

__all__ = ["PRIORS", "Evidence", "Prior"]

_KINDS = (
    "independent:Independent",
    "potts:Potts",
    "box:BoxPotts",
    "weighed:WeighedPotts",
    "contextual:Contextual",
)
PRIORS: dict[str, type[Prior]] = {
    kind.name: kind for kind in (resolve_name(f"{__name__}.{line}") for line in _KINDS)
}
"""The kinds that a model file can hold. One that belongs to a single image is not listed."""
