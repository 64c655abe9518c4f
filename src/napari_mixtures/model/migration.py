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
    return model | {"channels": channels, "features": features, "prior": {"kind": kind, **prior}}
