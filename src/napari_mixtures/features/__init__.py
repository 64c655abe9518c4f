"""What a mixture sees of each pixel. A new kind is one file here and one line in `_KINDS`."""

from pkgutil import resolve_name

from .base import Features

_KINDS = (
    "values:Values",
    "averaged:Averaged",
    "flattened:BackgroundSubtracted",
    "neighbourhood:Neighbourhood",
    "texture:Texture",
    "speckle:SpeckleStatistics",
    "ridges:Ridges",
    "deep:Deep",
)
FEATURES: dict[str, type[Features]] = {
    kind.name: kind for kind in (resolve_name(f"{__name__}.{line}") for line in _KINDS)
}
