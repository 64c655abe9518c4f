"""Describe a fitted model's automatic choices in sentences for the user."""

from ..data.decision import Decision
from ..data.noise import Noise
from ..model.api import Model
from .options import Options


def describe_choices(model: Model, noise: Noise, options: Options) -> dict[str, Decision]:
    """Return the decisions on family, features, partial volumes and smoothing, by keyword.

    An option that the caller set is recorded as given. One that was "auto" gets the fit's evidence.
    `noise` is that of the image that the model was fitted to.
    """
    title, prior = model.density.components.title, model.prior
    reasons = {
        "family": (model.family, f"{title} classes describe the pixels best for their complexity."),
        "features": (model.features.name, model.features.reason),
    }
    decisions = {
        keyword: Decision(value, reason, keyword)
        if getattr(options, keyword) == "auto"
        else Decision.given(keyword, value)
        for keyword, (value, reason) in reasons.items()
    }
    if options.partial_volume != "auto":
        decisions["partial_volume"] = Decision.given("partial_volume", model.has_blends)
    elif model.positions:
        verdict = "better" if model.has_blends else "no better"
        evidence = f"Blends of neighbouring classes fit the histogram {verdict}."
        decisions["partial_volume"] = Decision(model.has_blends, evidence, "partial_volume")
    grain = (noise.grain[1] + noise.grain[2]) / 2
    evidence = (
        f"Noise is {noise.share:.0%} of the variance, with a grain of {grain:.1f} pixels, so "
        f"neighbours count within about {1 + prior.width:.1f} pixels."
    )
    automatic = Decision(prior.strength, evidence, "smoothing")
    given = Decision.given("smoothing", prior.strength)
    return decisions | {"smoothing": automatic if prior.strength == 1 else given}
