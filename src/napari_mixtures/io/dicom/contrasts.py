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
DRIFTING = ("TI {:g} ms",)
"""Settings that follow the heartbeat, and so may take other values in each slice."""


class Trait(NamedTuple):
    """Channels are sorted by `rank`. A `name` is made of numbers and our own words alone."""

    rank: float
    name: str


Contrast = dict[str, Trait]


def contrast(fields: Fields) -> Contrast:
    found = {}
    if component := _component(fields):
        found["component"] = Trait(list(COMPONENTS).index(component), component)
    if kind := fields.get("DataType"):
        known = kind in ULTRASOUND_DATA
        rank = ULTRASOUND_DATA.index(kind) if known else len(ULTRASOUND_DATA)
        found["data"] = Trait(rank, kind.replace("_", " ").capitalize() if known else "Other")
    values = {name: fields.number(*keywords) for name, keywords in SETTINGS.items()}
    if values[DIFFUSION] is None:
        private = fields.private(0x19, "SIEMENS MR HEADER", 0x0C)
        values[DIFFUSION] = private if isinstance(private, int | float) else None
    if fields.get("Modality") == "CT":
        values["{:g} kV"] = fields.number("KVP")
    return found | {
        name: _trait(name, value) for name, value in values.items() if value is not None
    }


def frame_contrasts(fields: Fields, count: int) -> list[Contrast]:
    """What a file without functional groups says of each of its frames."""
    vectors = {name: one for name, key in VECTORS.items() if (one := fields.numbers(key, count))}
    return [{name: _trait(name, one[i]) for name, one in vectors.items()} for i in range(count)]


def channels(contrasts: list[Contrast], places: list[list[int]]) -> list[tuple[Trait, ...]]:
    """Each frame's channel: those of its traits that tell apart frames of the same place.

    `places` lists the frames of each slice, in the order of their instances.
    """
    keys: list[tuple[Trait, ...]] = [()] * len(contrasts)
    for kind in dict.fromkeys(kind for one in contrasts for kind in one):
        traits = [one.get(kind, Trait(-1, "Other")) for one in contrasts]
        if not any(
            len({(keys[i], traits[i]) for i in place}) > len({keys[i] for i in place})
            for place in places
        ):
            continue
        if kind in DRIFTING and len({frozenset(traits[i] for i in one) for one in places}) > 1:
            for place in places:
                ranks = {one: n for n, one in enumerate(sorted({traits[i] for i in place}), 1)}
                for i in place:
                    traits[i] = _trait("Inversion {:g}", ranks[traits[i]])
        keys = [(*key, trait) for key, trait in zip(keys, traits, strict=True)]
    if any(DIFFUSION in one for one in contrasts) and keys[0]:
        _number_directions(keys, places)
    return keys


def _number_directions(keys: list[tuple[Trait, ...]], places: list[list[int]]) -> None:
    """Diffusion weightings that come unequally often are directions, and not moments."""
    counts = Counter(keys[i] for i in places[0])
    if len(set(counts.values())) == 1:
        return
    for place in places:
        seen = Counter[tuple[Trait, ...]]()
        for i in place:
            seen[keys[i]] += 1
            if counts[keys[i]] > 1:
                keys[i] += (_trait("no. {:g}", seen[keys[i]]),)


def _trait(name: str, value: float) -> Trait:
    return Trait(float(f"{value:g}"), name.format(value))


def _component(fields: Fields) -> str | None:
    kinds = fields.values("FrameType") or fields.values("ImageType")
    words = {*kinds[2:], fields.get("ComplexImageComponent")}
    if named := next((name for name, terms in COMPONENTS.items() if words & set(terms)), None):
        return named
    code = fields.private(0x43, "GEMS_PARM_01", 0x2F)
    return GE_COMPONENTS.get(code) if isinstance(code, int) else None
