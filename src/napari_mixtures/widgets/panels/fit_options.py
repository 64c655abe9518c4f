"""The controls for a fit's options, in the user's words."""

from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FileEdit, FloatSlider, SpinBox

from ...features import FEATURES, network
from ...mixture.estimator import METHODS
from ...mixture.families import FAMILIES
from ...model.api import Model
from ...segmentation.options import SETTLED, Options
from ..docks.base import text_line

METHOD_TITLES = {"em": "EM", "viterbi": "Viterbi-EM", "kmeans": "k-means", "moments": "Moments"}
MOST_OFFERED = 12


class FitOptions:
    def __init__(self) -> None:
        self.classes = ComboBox(
            name="classes",
            label="Classes",
            choices=[("Automatic", "auto"), *((str(n), n) for n in range(2, MOST_OFFERED + 1))],
            value=Options.classes,
            tooltip="How many kinds of tissue to tell apart.",
        )
        self.smoothing = FloatSlider(
            name="smoothing",
            label="Smoothing",
            value=1,
            min=0,
            max=5,
            step=0.1,
            tooltip="1 suits the image's own noise. More gives larger, rounder regions; "
            "0 judges each pixel alone.",
        )
        self.family = ComboBox(
            name="family",
            label="Distribution",
            choices=[("Automatic", "auto"), *((f.title, name) for name, f in FAMILIES.items())],
            tooltip="The shape of each class's histogram. Student-t ignores outliers; "
            "Gamma, Rayleigh and Nakagami describe speckle, and Rice describes MRI magnitudes.",
        )
        self.features = ComboBox(
            name="features",
            label="Judge by",
            choices=[("Automatic", "auto"), *((name.capitalize(), name) for name in FEATURES)],
            tooltip="What is seen of each pixel: its own values, their average, or its "
            "surroundings too. Deep carries painted classes to other images best; it downloads a "
            "network of 88 MB.",
        )
        self.weights = FileEdit(
            name="weights",
            label="Network",
            mode="d",
            tooltip="A folder that holds the network. Leave it empty to download that once.",
        )
        self.install = text_line(network.MISSING)
        self._model: Model | None = None
        self.features.changed.connect(self._offer_weights)
        self._offer_weights()
        self.partial_volume = ComboBox(
            name="partial_volume",
            label="Blends",
            choices=[("Automatic", "auto"), ("Always", True), ("Never", False)],
            tooltip="Whether a pixel on a border may be part one class and part the next.",
        )
        self.method = ComboBox(
            name="method",
            label="Fitted by",
            choices=[(METHOD_TITLES[name], name) for name in METHODS],
            tooltip="EM suits nearly everything. k-means and moments fit Gaussians only.",
        )
        self.spatial = ComboBox(
            name="spatial",
            label="Neighbours",
            choices=[("Sized to the noise", "potts"), ("3 x 3 contextual", "contextual")],
            tooltip="How neighbouring pixels bear on each other.",
        )
        self.illumination = ComboBox(
            name="illumination",
            label="Fix lighting",
            choices=[("Automatic", "auto"), ("Always", "always"), ("Never", "never")],
            tooltip="Take out smooth changes in brightness, such as vignetting, MRI bias or depth "
            "loss. Automatic does so only where they are evident.",
        )
        self.adapt = CheckBox(
            name="adapt",
            text="Adapt to each frame's brightness",
            tooltip="Fit the loaded model's gain to each frame, for bleaching or another exposure.",
        )
        self.adapt.visible = False
        self.padding = CheckBox(
            name="padding",
            text="Leave out padding",
            value=True,
            tooltip="Leave out a flat area around the field of view, such as an ultrasound "
            "frame's corners.",
        )
        self.seed = SpinBox(
            name="seed", label="Seed", max=10**6, tooltip="The same seed gives the same result."
        )

    def follow(self, model: Model | None) -> None:
        """Offer only the options that a given model leaves open."""
        for name in SETTLED:
            getattr(self, name).enabled = model is None
        self.adapt.visible = model is not None
        if model is None:
            self.adapt.value = False
        self._model = model
        self._offer_weights()

    @property
    def pretrained(self) -> bool:
        """Whether the features that are chosen, or the given model's, need a network."""
        if self._model is not None:
            return any(one.features.pretrained for one in self._model.experts)
        return self.features.value != "auto" and FEATURES[self.features.value].pretrained

    def _offer_weights(self) -> None:
        self.weights.visible = self.pretrained and network.is_installed()
        self.install.visible = self.pretrained and not network.is_installed()

    def changed_from_default(self) -> dict[str, Any]:
        """The keywords for `segment` that need to be given."""
        names = (*SETTLED, "smoothing", "seed")
        values = {name: getattr(self, name).value for name in names}
        values = {name: value for name, value in values.items() if getattr(self, name).enabled}
        values["smoothing"] = round(values["smoothing"], 2)
        given = {name: value for name, value in values.items() if value != getattr(Options, name)}
        if self.illumination.value != "auto":
            given["illumination"] = self.illumination.value == "always"
        if self.pretrained and (folder := self.weights.line_edit.value.strip()):
            given["weights"] = folder
        if self.adapt.value:
            given["adapt"] = True
        return given if self.padding.value else given | {"padding": None}
