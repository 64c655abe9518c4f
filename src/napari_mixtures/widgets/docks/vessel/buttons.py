"""The Vessel dock's buttons: what each says, and what it does."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ....ultrasound.vessel.parts import BORDERS
from . import exports
from .border_editor import DELETE
from .history import ContourHistory
from .long_views import MARKS

if TYPE_CHECKING:
    from .dock import VesselDock


def buttons_of(dock: "VesselDock") -> list[list[tuple[str, str, Callable[[], object]]]]:
    """Row by row: each one's text, tooltip and action. The last row is beside the scale."""
    undo, redo = (partial(dock.step, step) for step in (ContourHistory.undo, ContourHistory.redo))
    save = partial(dock.export, exports.contours)
    draw, point = "Then drag once round it, on the image.", "Click its middle, to trace again."
    exclude = (
        "Leave this frame out of the report, or take it back in. Key: X. "
        "For many frames, hold Shift and drag along the long view."
    )
    export = "Write the labels, composition and border points, and any probabilities on show."
    return [
        [
            ("Next doubtful", "Go to the next doubtful frame. Key: N.", dock.next_doubtful),
            ("Keep", "This frame's borders are right: make them final. Key: K.", dock.keep),
            ("Undo", "Take back the last change. Key: Ctrl+Z.", undo),
            ("Redo", "Make it again. Key: Ctrl+Shift+Z.", redo),
        ],
        [
            *((f"Draw {name}", draw, partial(dock.draw, name)) for name in BORDERS),
            ("Reset frame", "Drop this frame's corrections and strokes.", dock.reset),
        ],
        [
            ("Add arc", "Then drag round the catheter, across the shadow.", dock.add_arc),
            ("Delete arc", "Then click it. A right click does it too.", partial(dock.draw, DELETE)),
        ],
        [("Exclude", exclude, dock.exclude)],
        [
            *(
                (name, f"Make this frame {meaning}.", partial(dock.mark, name))
                for name, (meaning, _) in MARKS.items()
            ),
            ("Auto", "Go back to the suggested lesion and references.", dock.unmark),
        ],
        [
            ("Report…", "Save the page with pictures, and two CSV tables.", dock.save_report),
            ("Save…", "Save what is drawn and marked, to go on later.", save),
            ("Open…", "Open saved contours, in place of the present ones.", dock.open_contours),
        ],
        [("Export…", export, dock.export_maps)],
        [("Move…", f"If the catheter is elsewhere. {point}", partial(dock.draw, "catheter"))],
    ]
