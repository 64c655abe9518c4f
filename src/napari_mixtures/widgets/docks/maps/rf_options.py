"""The controls for `bmode`'s settings, in the user's words."""

from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, Widget

from ....ultrasound.rf.settings import APPLIES, BmodeSettings
from ...panels.number_boxes import name_minimum


class RfOptions:
    """`controls` are by setting, with `low` and `high` for the band. 0 stands for "not given"."""

    def __init__(self) -> None:
        self.controls: dict[str, Widget] = {}
        self._choice("probe", "Probe", "How the lines lie.", "Linear array", "Rotating catheter")
        self._number("sampling_mhz", "Sampling", "MHz", "The digitiser's rate.", "not set")
        self._number("low", "Band from", "MHz", "The band-pass filter's lower corner.", "no filter")
        self._number("high", "Band to", "MHz", "Under half the sampling rate.", "no filter")
        self._number(
            "attenuation",
            "Depth gain",
            "dB/(MHz·cm)",
            "The loss to undo. Leave it off if the scanner has applied its own gain.",
            "off",
        )
        self._number("pitch_mm", "Line pitch", "mm", "The distance between lines.", "not set")
        self._choice(
            "output",
            "Output",
            "Grey levels are for looking at. The envelope keeps the speckle's statistics.",
            "Log-compressed grey",
            "Linear envelope",
        )
        self._number("dynamic_range_db", "Range", "dB", "From black to white.", least=1, most=200)
        self._number("gain_db", "Gain", "dB", "Brightens the picture.", least=-100, most=100)
        self.basic = list(self.controls.values())

        self._number("centre_mhz", "Pulse", "MHz", "For the depth gain.", "middle of the band")
        self._number("sound_speed", "Sound at", "m/s", "Its speed sets the depth's scale.", least=1)
        self._number("pixel_mm", "Pixel size", "mm", "The width of a pixel.", "automatic")
        self._number(
            "slice_mm", "Frame step", "mm", "The distance between frames, for a volume.", "none"
        )
        self._number("offset_mm", "Offset", "mm", "From the catheter's axis to the first sample.")
        self._number(
            "start_degrees", "First line", "°", "Clockwise from 12 o'clock.", least=-360, most=360
        )
        self.controls["clockwise"] = CheckBox(
            text="Lines run clockwise", value=True, tooltip="Untick to mirror the picture."
        )
        self._number("reference", "White at", "", "An amplitude.", "brightest echo", most=1e12)
        self._number("gamma", "Gain curve", "", "Above 1 darkens faint echoes.", least=0.1, most=10)
        self._number("edge_enhancement", "Sharpen", "", "1 doubles fine detail.", "off", most=10)
        self.advanced = list(self.controls.values())[len(self.basic) :]
        for switch in APPLIES:
            self.controls[switch].changed.connect(self.hide_unused)

    def set(self, settings: BmodeSettings) -> None:
        band = dict(zip(("low", "high"), settings.band_mhz or (0, 0), strict=True))
        for name, control in self.controls.items():
            control.value = band[name] if name in band else getattr(settings, name) or 0

    def changed_from_default(self) -> dict[str, Any]:
        """The keywords for `bmode` that apply and need to be given."""
        values = {name: self.controls[name].value for name in self._used()}
        if not values["sampling_mhz"]:
            raise ValueError("Enter the sampling rate, or press IVUS preset.")
        if values.get("pitch_mm") == 0:
            raise ValueError("Enter the line pitch: the image's width over its number of lines.")
        low, high = values.pop("low"), values.pop("high")
        if bool(low) != bool(high):
            raise ValueError("Enter both ends of the band, or set both to 0 for no filter.")
        given = {name: value for name, value in values.items() if value != _default(name)}
        return (given | {"band_mhz": (low, high)}) if low else given

    def hide_unused(self) -> None:
        used = self._used()
        for name, control in self.controls.items():
            control.visible = name in used

    def _used(self) -> list[str]:
        unused = {
            name
            for switch, cases in APPLIES.items()
            for case, names in cases.items()
            if case != self.controls[switch].value
            for name in names
        }
        return [name for name in self.controls if name not in unused]

    def _choice(self, name: str, label: str, tooltip: str, *titles: str) -> None:
        choices = list(zip(titles, APPLIES[name], strict=True))
        self.controls[name] = ComboBox(label=label, tooltip=tooltip, choices=choices)

    def _number(
        self,
        name: str,
        label: str,
        unit: str,
        tooltip: str,
        zero: str = "",
        least: float = 0,
        most: float = 1e5,
    ) -> None:
        """Add a box for a number between `least` and `most`. It shows the text `zero` for 0."""
        box = FloatSpinBox(label=label, tooltip=tooltip, min=least, max=most, value=_default(name))
        box.native.setDecimals(5 if unit == "mm" else 2)
        box.native.setSuffix(f" {unit}")
        name_minimum(box, zero)
        self.controls[name] = box


def _default(name: str) -> Any:
    return getattr(BmodeSettings, name, None) or 0
