"""Model files of earlier format versions, rewritten as the present one."""

from typing import Any


def from_version_1(model: dict[str, Any]) -> dict[str, Any]:
    """Version 1 told the kind of features and of prior by the fields `blur` and `texture`."""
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
    """Version 1 counted fine anatomy as speckle, and had the speckle's `contrast` for its share.

    Scanners' pictures have a contrast under 0.1 and a share of 0.3, and envelopes 0.25 and 1.
    """
    share = min(max(0.3 + 0.7 * (speckle.pop("contrast", 1) - 0.1) / 0.15, 0.3), 1)
    levels = [one | {"deviation": one["deviation"] * share**0.5} for one in speckle["levels"]]
    return speckle | {"share": share, "levels": levels}
