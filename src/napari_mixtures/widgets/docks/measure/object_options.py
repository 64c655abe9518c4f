"""The controls for `find_objects`, which any dock that counts objects can show."""

from collections.abc import Callable, Mapping
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox, Select, SpinBox, Widget

ALL = 0
"""Stands for every class but the background. No class has this ID."""


class ObjectOptions:
    """Put `widgets` in a form and `advanced` in a fold, and hide those that are `idle`.

    `names()` gives the classes to offer, by ID. Without any, a label's number is typed.
    """

    def __init__(self, names: Callable[[], Mapping[int, str]]) -> None:
        self.names = names
        self.classes = Select(
            label="Classes",
            tooltip="What the objects are made of. Ctrl-click to take several classes as one.",
            choices=lambda _: [
                ("All but the background", ALL),
                *((f"{one}: {name}", one) for one, name in names().items()),
            ],
        )
        self.classes.native.setFixedHeight(62)
        self.numbered = SpinBox(
            label="Label", tooltip="The label that the objects are made of.", max=2**31 - 1
        )
        self.numbered.native.setSpecialValueText("All but the background")
        self.split = CheckBox(
            text="Split touching objects",
            value=True,
            tooltip="Cut at necks, and where the brightness dips between neighbours.",
        )
        self.size = _size_box("Usual size", "One object's usual area or volume, for splitting.")
        self.min_size = _size_box("Least size", "The least area or volume to keep.")
        self.specks = CheckBox(
            text="Leave out specks",
            value=True,
            tooltip="Anything far smaller than the usual object, unless a least size is given.",
        )
        self.min_size.native.setSpecialValueText("Any")
        self.fill_holes = CheckBox(
            text="Fill holes", value=True, tooltip="Make whatever an object encloses a part of it."
        )
        self.clear_border = CheckBox(
            text="Leave out those at the edge",
            tooltip="The image's edge cuts them, so their sizes and shapes are wrong.",
        )
        self.widgets: list[Widget] = [self.classes, self.numbered, self.split]
        self.advanced: list[Widget] = [self.size, self.min_size, self.specks, self.fill_holes]
        self.advanced.append(self.clear_border)
        self.reset_classes()

    def reset_classes(self) -> None:
        """Offer the present classes, and choose all but the background."""
        self.classes.reset_choices()
        self.classes.value = [ALL]

    def idle(self) -> list[Widget]:
        return [self.numbered if self.names() else self.classes]

    def keywords(self) -> dict[str, Any]:
        """Those of `find_objects`, as JSON values."""
        ids = list(self.classes.value) if self.names() else [self.numbered.value]
        keywords = {
            "class_id": None if ALL in ids or not ids else ids,
            "split": self.split.value,
            "fill_holes": self.fill_holes.value,
            "min_size": self.min_size.value or ("auto" if self.specks.value else 0),
        }
        keywords |= {"size": self.size.value} if self.size.value and self.split.value else {}
        return keywords | ({"clear_border": True} if self.clear_border.value else {})

    def show(self, keywords: Mapping[str, Any]) -> None:
        """Set the controls to what `keywords` gave before."""
        ids, least = keywords["class_id"] or [ALL], keywords["min_size"]
        self.classes.value = [one for one in ids if one in self.classes.choices]
        self.numbered.value = ids[0]
        self.split.value, self.fill_holes.value = keywords["split"], keywords["fill_holes"]
        self.size.value = keywords.get("size") or 0
        self.specks.value, self.min_size.value = bool(least), 0 if least == "auto" else least
        self.clear_border.value = keywords.get("clear_border", False)


def _size_box(label: str, tooltip: str) -> FloatSpinBox:
    box = FloatSpinBox(
        label=label, tooltip=f"{tooltip} In the image's units, or else in pixels.", max=1e12
    )
    box.native.setDecimals(6)
    box.native.setSpecialValueText("Auto")
    return box
