"""Conversion of model files from earlier format versions to the current one."""

from typing import Any


def from_version_1(model: dict[str, Any]) -> dict[str, Any]:
    """Convert the "model" part of a version 1 document to version 2.

    Version 1 had no `features`. Its fields `blur` and `texture` implied the kind of features and
    the kind of prior.
    """
    model = dict(model)
    channels, prior = dict(model.pop("intake")), dict(model["prior"])
    blur, texture, kind = channels.pop("blur"), channels.pop("texture", None), prior.pop("kind")
    channels["count"] = channels.pop("channels")
    features: dict[str, Any] = {"kind": "values"}
    if texture is not None:
        features, kind = {"kind": "texture", "finest": blur, "unit": texture}, "box"
    elif kind == "contextual" and prior["strength"]:
        features = {"kind": "neighbourhood"}
    elif blur:
        features = {"kind": "averaged", "width": blur, "grain": prior["grain"]}
        prior["textured"] = True
    if model.get("speckle"):
        model["speckle"] = _speckle(dict(model["speckle"]))
    return model | {"channels": channels, "features": features, "prior": {"kind": kind, **prior}}


def _speckle(speckle: dict[str, Any]) -> dict[str, Any]:
    """Convert version 1's speckle, whose deviations included fine anatomical texture.

    The speckle's `share` of that variance is interpolated from the stored `contrast`: 0.3 at a
    contrast of 0.1, as in B-mode images, and 1 at a contrast of 0.25, as in linear envelopes.
    """
    share = min(max(0.3 + 0.7 * (speckle.pop("contrast", 1) - 0.1) / 0.15, 0.3), 1)
    levels = [level | {"deviation": level["deviation"] * share**0.5} for level in speckle["levels"]]
    return speckle | {"share": share, "levels": levels}
