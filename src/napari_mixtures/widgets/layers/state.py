"""Telling cheaply whether a layer has changed, without reading its pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from napari.layers import Image, Labels, Layer

from .metadata import LAYER_METADATA
from .placement import Pose

T = TypeVar("T")
_EDIT_COUNTS: WeakKeyDictionary[Layer, int] = WeakKeyDictionary()


class LayerState(NamedTuple):
    """Two states of a layer are equal if its data, place and scale have not changed in between.

    Attributes
    ----------
    layer_id : str
    revision : (int, int)
        See `revision`.
    geometry : tuple
        The transform to the world, the units, and any scale that the user typed.
    """

    layer_id: str
    revision: tuple[int, int]
    geometry: tuple[Any, ...]


def layer_state(layer: Layer) -> LayerState:
    """The present state of a layer. Its name, colours and visibility are no part of it."""
    pose = Pose.of(layer)
    metadata = layer.metadata.get(LAYER_METADATA) if isinstance(layer, Image | Labels) else None
    typed = metadata.typed if metadata else None
    geometry = (pose.matrix.tolist(), list(map(str, pose.units)), typed)
    return LayerState(str(layer.unique_id), revision(layer), geometry)


def revision(layer: Layer) -> tuple[int, int]:
    """The number of edits to a layer's data since this was first asked, and of edits undone.

    An edit is a stroke, a change to a shape, or new data. napari has no event for undo and redo,
    so they are told by the length of its redo history.
    """
    layer = unwrapped(layer)
    if layer not in _EDIT_COUNTS:
        _EDIT_COUNTS[layer] = 0
        layer.events.data.connect(_count_edit)
        if isinstance(layer, Labels):
            layer.events.paint.connect(_count_edit)
    return _EDIT_COUNTS[layer], len(layer._redo_history) if isinstance(layer, Labels) else 0


def was_painted(layer: Labels) -> bool:
    """Whether the layer has been painted on in this viewer."""
    return bool(unwrapped(layer)._undo_history)


@contextmanager
def same_pixels(layer: Layer) -> Iterator[None]:
    """Replace a layer's data by an array with the same values, without it counting as an edit."""
    edits, _ = revision(layer)
    yield
    _EDIT_COUNTS[unwrapped(layer)] = edits


def unwrapped(proxy: T) -> T:
    """The viewer or layer behind the proxy that napari gives to a plugin."""
    return getattr(proxy, "__wrapped__", proxy)


def _count_edit(event: Any) -> None:
    _EDIT_COUNTS[event.source] += 1
