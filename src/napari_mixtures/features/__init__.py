"""Feature extractors: functions from an image's channels to the planes that a mixture models.

To add a kind, write a subclass of `Features` in a new file here and list it in `_KINDS`.
"""

from pkgutil import resolve_name

from .base import Features

_KINDS = (
    "values:Values",
    "averaged:Averaged",
    "flattened:BackgroundSubtracted",
    "local_contrast:LocalContrast",
    "neighbourhood:Neighbourhood",
    "texture:Texture",
    "speckle:SpeckleStatistics",
    "ridges:Ridges",
    "deep:Deep",
)
FEATURES: dict[str, type[Features]] = {
    kind.name: kind for kind in (resolve_name(f"{__name__}.{line}") for line in _KINDS)
}
"""Each kind of features, by the name that `features=` and model files use."""
