"""What sets apart DICOM frames of one place and time: echoes, magnitude and phase, and the like."""

from collections import Counter
from typing import NamedTuple

from .fields import Fields

COMPONENTS = {
    "Water": ("W", "WATER"),
    "Fat": ("F", "FAT"),
    "In phase": ("IP", "IN_PHASE"),
    "Opposed phase": ("OP", "OPP_PHASE", "OUT_OF_PHASE"),
    "ADC": ("ADC",),
    "Magnitude": ("M", "MAGNITUDE"),
    "Phase": ("P", "PHASE", "PHASE MAP", "VELOCITY MAP"),
    "Real": ("R", "REAL"),
    "Imaginary": ("I", "IMAGINARY"),
}
"""Each kind of MR image, and the words for it in an image's type."""
GE_COMPONENTS = dict(enumerate(("Magnitude", "Phase", "Real", "Imaginary")))
"""The codes in GE's private field (0043,102F)."""
ULTRASOUND_DATA = (
    "TISSUE_INTENSITY",
    "TISSUE_VELOCITY",
    "FLOW_VELOCITY",
    "FLOW_POWER",
    "FLOW_VARIANCE",
    "ELASTICITY",
    "PERFUSION",
    "SOUND_SPEED",
    "ATTENUATION",
)
"""The data types of an Enhanced US Volume (PS3.3 C.7.6.16.2.24)."""
SETTINGS = {
    "TE {:g} ms": ("EffectiveEchoTime", "EchoTime"),
    "Echo {:g}": ("EchoNumbers",),
    "TI {:g} ms": ("InversionTimes", "InversionTime"),
    "Flip {:g}°": ("FlipAngle",),
    "b {:g}": ("DiffusionBValue",),
    "Segment {:g}": ("ReferencedSegmentNumber",),
}
"""How a channel is named after a setting, and the fields that may hold it."""
VECTORS = {"Window {:g}": "EnergyWindowVector", "Detector {:g}": "DetectorVector"}
"""The same for nuclear medicine, whose fields have a value for each frame (PS3.3 C.8.4.8)."""
DIFFUSION = "b {:g}"
GATED_SETTINGS = ("TI {:g} ms",)
"""Settings that follow the heartbeat, and so may take other values in each slice."""


class ContrastValue(NamedTuple):
    """One acquisition setting of a frame, such as its echo time.

    Channels are sorted by `rank`. The `name` holds no free text from the file.
    """

    rank: float
    name: str


Contrast = dict[str, ContrastValue]


def contrast(fields: Fields) -> Contrast:
    """The settings that may distinguish a frame from others of the same slice and time."""
    found = {}
    if component := _component(fields):
        found["component"] = ContrastValue(list(COMPONENTS).index(component), component)
    if kind := fields.get("DataType"):
        known = kind in ULTRASOUND_DATA
        rank = ULTRASOUND_DATA.index(kind) if known else len(ULTRASOUND_DATA)
        found["data"] = ContrastValue(
            rank, kind.replace("_", " ").capitalize() if known else "Other"
        )
    values = {name: fields.number(*keywords) for name, keywords in SETTINGS.items()}
    if values[DIFFUSION] is None:
        private = fields.private(0x19, "SIEMENS MR HEADER", 0x0C)
        values[DIFFUSION] = private if isinstance(private, int | float) else None
    if fields.get("Modality") == "CT":
        values["{:g} kV"] = fields.number("KVP")
    return found | {
        name: _contrast_value(name, value) for name, value in values.items() if value is not None
    }


def frame_contrasts(fields: Fields, count: int) -> list[Contrast]:
    """What a file without functional groups says of each of its frames."""
    vectors = {
        name: vector for name, key in VECTORS.items() if (vector := fields.numbers(key, count))
    }
    return [
        {name: _contrast_value(name, vector[i]) for name, vector in vectors.items()}
        for i in range(count)
    ]


def channels(contrasts: list[Contrast], places: list[list[int]]) -> list[tuple[ContrastValue, ...]]:
    """Each frame's channel, as those of its settings that differ within a slice.

    `places` lists the frames of each slice, in the order of their instances.
    """
    keys: list[tuple[ContrastValue, ...]] = [()] * len(contrasts)
    for kind in dict.fromkeys(kind for settings in contrasts for kind in settings):
        values = [settings.get(kind, ContrastValue(-1, "Other")) for settings in contrasts]
        if not any(
            len({(keys[i], values[i]) for i in place}) > len({keys[i] for i in place})
            for place in places
        ):
            continue
        if (
            kind in GATED_SETTINGS
            and len({frozenset(values[i] for i in frames) for frames in places}) > 1
        ):
            for place in places:
                ranks = {value: n for n, value in enumerate(sorted({values[i] for i in place}), 1)}
                for i in place:
                    values[i] = _contrast_value("Inversion {:g}", ranks[values[i]])
        keys = [(*key, value) for key, value in zip(keys, values, strict=True)]
    if any(DIFFUSION in settings for settings in contrasts) and keys[0]:
        _number_directions(keys, places)
    return keys


def _number_directions(keys: list[tuple[ContrastValue, ...]], places: list[list[int]]) -> None:
    """Make each repeat of a b-value a channel, if b-values are repeated unequally often."""
    counts = Counter(keys[i] for i in places[0])
    if len(set(counts.values())) == 1:
        return
    for place in places:
        seen = Counter[tuple[ContrastValue, ...]]()
        for i in place:
            seen[keys[i]] += 1
            if counts[keys[i]] > 1:
                keys[i] += (_contrast_value("no. {:g}", seen[keys[i]]),)


def _contrast_value(name: str, value: float) -> ContrastValue:
    return ContrastValue(float(f"{value:g}"), name.format(value))


def _component(fields: Fields) -> str | None:
    """The key of `COMPONENTS` for an MR frame, such as "Magnitude", or None."""
    kinds = fields.values("FrameType") or fields.values("ImageType")
    words = {*kinds[2:], fields.get("ComplexImageComponent")}
    if named := next((name for name, terms in COMPONENTS.items() if words & set(terms)), None):
        return named
    code = fields.private(0x43, "GEMS_PARM_01", 0x2F)
    return GE_COMPONENTS.get(code) if isinstance(code, int) else None
