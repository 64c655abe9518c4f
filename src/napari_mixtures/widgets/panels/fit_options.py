"""The controls for the options of a fit."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FileEdit, FloatSlider, SpinBox

from ...analysis.steps.classes import NOT_KEYWORDS, ClassesStep
from ...features import FEATURES, network
from ...mixture.estimator import METHODS
from ...mixture.families import FAMILIES
from ...model.api import Model
from ...segmentation.options import FIXED_BY_MODEL, Options
from ..docks.base import text_line
from .settings import SettingsPanel, refill, set_visible

METHOD_TITLES = {"em": "EM", "viterbi": "Viterbi-EM", "kmeans": "k-means", "moments": "Moments"}
MOST_OFFERED = 12
"""The greatest number of classes in the list."""
SPECKLE_FAMILIES = ("gamma", "rayleigh", "nakagami")
MORE_FAMILIES = "more"
"""The value of the entry that adds the speckle families to the list."""
WHEN = [("Automatic", "auto"), ("Always", True), ("Never", False)]


def step_defaults() -> dict[str, Any]:
    """The defaults of `ClassesStep`. Where that leaves one to `segment`, it is `segment`'s."""
    defaults = {
        field.name: getattr(Options, field.name, None) if field.default is None else field.default
        for field in fields(ClassesStep)
        if field.name not in NOT_KEYWORDS
    }
    return defaults | {"illumination": "auto"}  # `Options` holds it only once it is resolved.


class FitOptions(SettingsPanel):
    """A control for each option of a fit, as an attribute with the keyword's name.

    Parameters
    ----------
    classes : int or "auto"
        The default number of classes of the function that the dock calls.
    speckle : bool
        Whether the list of distributions starts with those for speckle in it.
    """

    def __init__(self, classes: Any = Options.classes, speckle: bool = True) -> None:
        super().__init__(step_defaults() | {"classes": classes})
        self.model: Model | None = None
        self._speckle = speckle
        self.classes = self.choice(
            "classes",
            "Classes",
            [("Automatic", "auto"), *((str(n), n) for n in range(2, MOST_OFFERED + 1))],
            "How many kinds of tissue to tell apart.",
        )
        smoothing = FloatSlider(
            name="smoothing",
            label="Smoothing",
            max=5,
            step=0.1,
            tooltip="1 suits the image's own noise. More gives larger, rounder regions; "
            "0 judges each pixel alone.",
        )
        self.smoothing = self.bind("smoothing", smoothing, lambda: round(smoothing.value, 2))
        family = ComboBox(
            name="family",
            label="Distribution",
            choices=lambda _: self._families(),
            tooltip="The shape of each class's histogram. Student-t ignores outliers, and Rice "
            "describes MRI magnitudes. Gamma, Rayleigh and Nakagami describe speckle.",
        )
        self.family = self.bind("family", family, self._read_family)
        self.features = self.choice(
            "features",
            "Judge by",
            [("Automatic", "auto"), *((name.capitalize(), name) for name in FEATURES)],
            "What is seen of each pixel: its own values, their average, or its surroundings too. "
            "Deep carries painted classes to other images best; it downloads a network of 88 MB.",
        )
        weights = FileEdit(
            name="weights",
            label="Network",
            mode="d",
            tooltip="A folder that holds the network. Leave it empty to download that once.",
        )
        self.weights = self.bind(
            "weights",
            weights,
            lambda: weights.line_edit.value.strip() or None,
            lambda folder: setattr(weights.line_edit, "value", folder or ""),
        )
        self.install = text_line(network.MISSING)
        self.partial_volume = self.choice(
            "partial_volume",
            "Partial volume",
            WHEN,
            "Whether a pixel on a border may be part one class and part the next.",
        )
        self.method = self.choice(
            "method",
            "Fitted by",
            [(METHOD_TITLES[name], name) for name in METHODS],
            "EM suits nearly everything. k-means and moments fit Gaussians only.",
        )
        self.spatial = self.choice(
            "spatial",
            "Neighbours",
            [("Sized to the noise", "potts"), ("3 x 3 contextual", "contextual")],
            "The Markov random field by which neighbouring pixels bear on each other.",
        )
        self.illumination = self.choice(
            "illumination",
            "Fix lighting",
            WHEN,
            "Take out smooth changes in brightness, such as vignetting, an MRI bias field or depth "
            "loss. Automatic does so only where they are evident.",
        )
        adapt = CheckBox(
            name="adapt",
            text="Adapt to each image's brightness",
            tooltip="Fit the model's gain to each frame, for bleaching or another exposure.",
        )
        self.adapt = self.bind("adapt", adapt)
        padding = CheckBox(
            name="padding",
            text="Leave out padding",
            tooltip="Leave out a flat area around the field of view, such as an ultrasound "
            "frame's corners.",
        )
        self.padding = self.bind(
            "padding",
            padding,
            lambda: "auto" if padding.value else None,
            lambda value: setattr(padding, "value", value is not None),
        )
        seed = SpinBox(
            name="seed", label="Seed", max=10**6, tooltip="The same seed gives the same result."
        )
        self.seed = self.bind("seed", seed)
        FitOptions.show(self, {})

    @property
    def pretrained(self) -> bool:
        """Whether the chosen features, or those of the given model, need a network."""
        if self.model is not None:
            return any(expert.features.pretrained for expert in self.model.experts)
        return self["features"] != "auto" and FEATURES[self["features"]].pretrained

    def show(self, settings: Mapping[str, Any]) -> None:
        automatic = settings.get("smoothing") == "auto"
        super().show({**settings, "smoothing": Options.smoothing} if automatic else settings)

    def follow(self, model: Model | None) -> None:
        """Offer only the options that a given model leaves open."""
        self.model = model
        self.defaults["smoothing"] = model.prior.strength if model else Options.smoothing
        self.show(self.settings)

    def offer_speckle(self, offered: bool) -> None:
        """List the speckle families, or in their place one entry that brings them back."""
        self._speckle = offered
        with self.showing():
            refill(self.family)
            self.family.value = self["family"]

    def update_controls(self) -> None:
        for name in FIXED_BY_MODEL:
            getattr(self, name).enabled = self.model is None
        set_visible(self.adapt, self.model is not None)
        set_visible(self.weights, self.pretrained and network.is_installed())
        set_visible(self.install, self.pretrained and not network.is_installed())

    def changed_from_default(self) -> dict[str, Any]:
        """The keywords for `segment` that differ from their defaults and have an effect."""
        unused = [*FIXED_BY_MODEL] if self.model else ["adapt"]
        if not self.pretrained:
            unused.append("weights")
        return {name: value for name, value in self.settings.items() if name not in unused}

    def _families(self) -> list[tuple[str, str]]:
        every = self._speckle or self["family"] in SPECKLE_FAMILIES
        names = (name for name in FAMILIES if every or name not in SPECKLE_FAMILIES)
        choices = [("Automatic", "auto"), *((FAMILIES[name].title, name) for name in names)]
        return choices if every else [*choices, ("For speckle…", MORE_FAMILIES)]

    def _read_family(self) -> str:
        if self.family.value == MORE_FAMILIES:
            self.offer_speckle(True)
            with self.showing():
                self.family.value = SPECKLE_FAMILIES[0]
        return self.family.value
