"""Computing lazy results for the 3-D view in a worker, where napari would block the window."""

from collections.abc import Callable
from math import prod

import dask.array as da
import numpy as np
from napari.layers import Layer
from napari.utils.events import EventEmitter
from napari.viewer import ViewerModel
from qtpy.QtCore import QObject

from ...data.progress import Progress, part
from ...data.scan import Array
from ...engine.prefetch import prefetch_visible
from ..docks.docking import Docking
from ..runner import Runner
from .outputs import is_result
from .state import same_pixels, unwrapped

QUICK_VOXELS = 2**20
"""Voxels that are computed in about a tenth of a second."""
WAITING = "Computing the volume for the 3-D view…"


class VolumeView(QObject):
    """Hides the lazy results as the view turns to 3-D, and shows them once they are computed.

    `say` is given a line for the user.
    """

    def __init__(self, viewer: ViewerModel, docking: Docking, say: Callable[[str], None]) -> None:
        super().__init__(docking)
        self._viewer = viewer = unwrapped(viewer)
        self._hidden: list[Layer] = []
        self.runner = Runner(docking)
        self.runner.dropped.connect(self._reveal)
        self.runner.failed.connect(self._give_up)
        self.runner.progressed.connect(lambda done: say(f"{WAITING} {done:.0%}"))
        self._say = say
        # napari calls a plugin after it has sliced the layers, and an emitter of its own before.
        self._early = EventEmitter(viewer.dims, "ndisplay")
        self._early.connect(self._on_3d_view)
        viewer.dims.events.ndisplay.connect(self._early, position="first")
        viewer.dims.events.ndisplay.connect(self._on_2d_view, position="last")

    def _on_3d_view(self) -> None:
        if self._viewer.dims.ndisplay == 2 or not self.parent().is_open:
            return
        results = (layer for layer in self._viewer.layers if layer.visible and is_result(layer))
        parts = [(layer, _levels(layer), self._sliders(layer)) for layer in results]
        parts = [(layer, levels, at) for layer, levels, at in parts if _is_slow(levels, at)]
        if not parts:
            return

        def work(progress: Progress) -> list[list[Array]]:
            return [
                prefetch_visible(levels, at, part(progress, i / len(parts), (i + 1) / len(parts)))
                for i, (_, levels, at) in enumerate(parts)
            ]

        def show(computed: list[list[Array]]) -> None:
            for (layer, was, _), levels in zip(parts, computed, strict=True):
                if _levels(layer)[-1] is was[-1]:  # Another run may have replaced it since.
                    with same_pixels(layer):
                        layer.data = levels if layer.multiscale else levels[0]
            self._reveal()

        self._hidden = [layer for layer, _, _ in parts]
        for layer in self._hidden:
            layer.visible = False
        self.runner.start(work, show)

    def _on_2d_view(self) -> None:
        if self._viewer.dims.ndisplay == 2 and self.runner.busy:
            self.runner.cancel()
            self._reveal()

    def _sliders(self, layer: Layer) -> dict[int, int]:
        """The index on show along each of a layer's axes that has a slider."""
        dims = self._viewer.dims
        at = np.rint(layer.world_to_data(dims.point))
        shape = _levels(layer)[0].shape
        axes = (axis - (dims.ndim - layer.ndim) for axis in dims.not_displayed)
        return {axis: int(np.clip(at[axis], 0, shape[axis] - 1)) for axis in axes if axis >= 0}

    def _reveal(self) -> None:
        hidden, self._hidden = self._hidden, []
        self._say("")
        for layer in hidden:
            layer.visible = True

    def _give_up(self, reason: str) -> None:
        """The layers stay hidden, or napari would fail on them too."""
        self._hidden = []
        self._say(reason)


def _levels(layer: Layer) -> list[Array]:
    return list(layer.data) if layer.multiscale else [layer.data]


def _is_slow(levels: list[Array], sliders: dict[int, int]) -> bool:
    shown = [size for axis, size in enumerate(levels[-1].shape) if axis not in sliders]
    return isinstance(levels[-1], da.Array) and len(shown) > 2 and prod(shown) > QUICK_VOXELS
