"""`Annotations`: the strokes, mask, scale and corrections that a person gave for one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..data.scale import Scale

if TYPE_CHECKING:
    from .steps.classes import ClassesStep

CONTENT = "content"
"""The key in `Scan.metadata` for the digest of the file that a project read the scan from."""
CORRECTIONS = {"objects": "edits", "tracks": "links", "object_classes": "examples"}
"""For each step that a person can correct, the field of `Annotations` that it reads."""


@dataclass(frozen=True, eq=False)
class Annotations:
    """All that belongs to one image and not to a recipe.

    Each array has the image's shape without its channels, or is a `Scan` that lies on the image.

    Attributes
    ----------
    strokes : array or Scan, optional
        Painted class IDs, and 0 elsewhere.
    mask : array or Scan, optional
        Non-zero where to analyse.
    scale : Scale, optional
        A pixel size, unit or frame interval in place of the image's own.
    accepted : array or Scan, optional
        Class labels to measure in place of the model's.
    accepted_from : ClassesStep, optional
        The step whose labels were accepted. Its posteriors still guide the splitting of objects,
        so that accepting changes no number.
    numbered : bool, default False
        Whether the accepted labels are known to number objects. If not, that is detected.
    atlas : list of array or Scan, optional
        A prior probability map for each class.
    regions : array or Scan, optional
        Numbered regions such as tumour and stroma, for the regions step and for ultrasound maps.
    split_at, merge_at : (N, D) array, optional
        Points that correct the splitting of objects, as in `find_objects`.
    edits, links, examples : sequence of JSON values
        Edits of objects, cut and joined links of tracks, and examples of object classes. Each is
        placed by pixels and not by an object's ID, so it outlives a new segmentation.
    contours : Contours, optional
        Drawn vessel borders.
    content : str, optional
        The digest of the file that they were made on. `analyse` refuses a scan that is known to
        come from another.

    Examples
    --------
    >>> nm.analyse(scan, recipe, nm.Annotations(mask=mask))  # doctest: +SKIP
    """

    strokes: Any = None
    mask: Any = None
    scale: Scale = field(default_factory=Scale)
    accepted: Any = None
    accepted_from: "ClassesStep | None" = None
    atlas: Any = None
    regions: Any = None
    split_at: Any = None
    merge_at: Any = None
    contours: Any = None
    content: str | None = None
    edits: Sequence[Any] = ()
    links: Sequence[Any] = ()
    examples: Sequence[Any] = ()
    numbered: bool = False
