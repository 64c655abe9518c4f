"""The Python that Copy as Python gives."""

import re
from typing import Any

from napari.layers import Layer
from napari.viewer import ViewerModel


class Code(str):
    """Python that goes into a script as it is, and not as text."""

    __repr__ = str.__str__


def call_script(call: str, *arguments: str, **options: Any) -> str:
    """A script for napari's console. The `arguments` are Python already."""
    keywords = (f"{name}={value!r}" for name, value in options.items())
    lines = "".join(f"    {argument},\n" for argument in (*arguments, *keywords))
    return f"import napari_mixtures as nm\n\nresult = nm.{call}(\n{lines})\n"


def layer_code(layer: Layer) -> str:
    """A layer in a script. It may yet be renamed, so `with_layer_names` names it later."""
    return f"<layer {layer.unique_id}>"


def with_layer_names(script: str, viewer: ViewerModel) -> str:
    """A script that is ready to run, with its layers' present names."""
    names = {layer_code(layer): layer.name for layer in viewer.layers}
    pattern = re.compile(r"<layer [0-9a-f-]{36}>")
    if not names.keys() >= set(pattern.findall(script)):
        raise ValueError("A layer that this result came from was removed, so no call repeats it.")
    return pattern.sub(lambda found: f"viewer.layers[{names[found[0]]!r}]", script)
