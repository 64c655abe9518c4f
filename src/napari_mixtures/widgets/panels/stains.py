"""The panel of a recipe's stains step, which the Segment and Project docks share."""

from collections.abc import Sequence

from ...analysis.steps.stains import StainsStep
from ...stains.vectors import STAININGS
from .settings import SettingsPanel, set_visible


class StainsPanel(SettingsPanel):
    """Offers to separate a colour image's stains. Put `widgets` in a form.

    Beside the step's settings it holds "channels", which is the classes step's while stains are on.
    """

    def __init__(self) -> None:
        super().__init__({"stains": None, "channels": None})
        self._is_colour = False
        self.stains = self.choice(
            "stains",
            "Stains",
            [("Not separated", None), *((name, name) for name in STAININGS)],
            "For a bright-field section: find nuclei in haematoxylin, and measure each stain.",
        )
        self.channels = self.choice(
            "channels",
            "Classes in",
            [("Automatic", None), ("First stain", (0,)), ("Second stain", (1,)), ("Both", (0, 1))],
            "Automatic is haematoxylin, or with strokes both stains.",
        )
        self.widgets = [self.stains, self.channels]
        self.update_controls()

    @property
    def step(self) -> StainsStep | None:
        """The step, if stains are chosen and the image has colours to separate."""
        if self["stains"] is None or not self._is_colour:
            return None
        return StainsStep(**{k: v for k, v in self.settings.items() if k != "channels"})

    def show_step(self, step: StainsStep | None, channels: Sequence[int] | None) -> None:
        """Show a recipe's stains, if it has any, and the `channels` of its classes."""
        self.show(vars(step) | {"channels": channels and tuple(channels)} if step else {})

    def offer(self, is_colour: bool) -> None:
        """Show the controls only if the image is in colour."""
        self._is_colour = is_colour
        self.update_controls()

    def update_controls(self) -> None:
        set_visible(self.stains, self._is_colour)
        set_visible(self.channels, self._is_colour and self["stains"] is not None)
