"""One image's labels under the project's model, and how doubtful they are."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from ..data.progress import Progress, part
from ..data.scan import Array, arrange
from ..engine.tiles import Named
from ..model.json_file import plain
from ..segmentation.api import segment
from ..segmentation.result import Segmentation
from .durable import digest_of
from .entry import Entry, in_memory
from .label_store import lazy_if_stored
from .manifest import APPLYING
from .training import Fitted
from .whereabouts import last_changed

POOR_FIT = "The model fits it poorly. Paint a stroke of each class on it."
BLANK = "By itself it shows one class, as an empty field would, so another image's model was used."


def segmented(entry: Entry, fitted: Fitted, progress: Progress) -> Segmentation:
    """What the model makes of an image, before its own strokes have their say."""
    basis, model = fitted.basis, fitted.model
    scan, mask = in_memory(entry.scan()), entry.marks("mask")
    applying = basis.manifest.keywords(APPLYING)
    if basis.shared:
        return segment(scan, model, mask=mask, **applying, progress=progress)
    own: dict[str, Any] = {**basis.keywords, "mask": mask, "progress": part(progress, 0, 0.5)}
    result = segment(scan, **{**own, "classes": len(model.classes)})
    # Asked for two classes, a fit would find objects in the noise of a negative control.
    own |= {"classes": "auto", "progress": part(progress, 0.5, 0.9)}
    if result.unsure and len(segment(scan, **own).classes) == 1 < len(model.classes):
        model = model.decided(unsure=replace(result.decisions["unsure"], evidence=BLANK))
        applying |= {"adapt": False}
        return segment(scan, model, mask=mask, **applying, progress=part(progress, 0.9, 1))
    return result.with_classes(model.classes)


def pinned(labels: Array, entry: Entry, result: Segmentation) -> Array:
    """A result's labels, in which the image's painted pixels keep their class."""
    store = entry.drawn("strokes")
    if not store.ids or (strokes := store.load()) is None:
        return labels
    painted = arrange(lazy_if_stored(strokes.array), strokes.axes, result.scan.label_axes)
    if not isinstance(labels, np.ndarray):
        painted = da.asarray(painted, name=False) if isinstance(painted, np.ndarray) else painted
    return np.where((painted != 0) & (labels != 0), painted, labels)


def labels_key(entry: Entry, fitted: Fitted) -> str:
    """Changes if anything does that an image's labels depend on."""
    drawn = (entry.drawn(kind).digest for kind in ("strokes", "mask"))
    return digest_of(fitted.recipe, entry.pixels_key(), last_changed(entry.path), *drawn)


def update_labels(entry: Entry, fitted: Fitted, progress: Progress) -> bool:
    """Label an image and keep the labels, unless those that are kept still hold."""
    key = labels_key(entry, fitted)
    if entry.computed.notes.get("key") == key:
        return False
    result = segmented(entry, fitted, part(progress, 0, 0.6)).in_bulk()
    found: dict[str, Any] = {"misfit": round(result.misfit, 3), "poor_fit": result.poor_fit}
    found["unsure"] = result.unsure
    # Unlike the other painted images it may be, but the model has learnt from it.
    taught = entry.drawn("strokes").ids == sorted(result.model.ids.tolist())
    doubt = (0 if taught else found["misfit"]) + 1 - expected_dice(result.sample_posteriors)
    note = result.unsure or POOR_FIT * (result.poor_fit and not taught)
    own = result.survey.decisions if fitted.basis.shared else result.decisions
    own = {name: one for name, one in own.items() if name not in ("classes", "unsure")}
    notes = {"key": key, "recipe": fitted.recipe, "doubt": round(doubt, 3), "findings": found}
    notes |= {"classes": result.model.ids.tolist(), "decisions": plain(own), "note": note}
    labels = Named(pinned(result.labels, entry, result), result.scan.label_axes)
    entry.computed.save(labels, result.scan, result.classes, notes, part(progress, 0.6, 1))
    return True


def expected_dice(posteriors: np.ndarray) -> float:
    """The Dice that posteriors (K, ...) expect of their own labels, in the least certain class.

    A share of uncertain pixels would be small wherever the background is large.
    """
    chances = posteriors.reshape(len(posteriors), -1)
    chances = chances[:, chances.any(axis=0)]
    chosen = chances.argmax(axis=0) == np.arange(len(chances))[:, None]
    sizes, both = chances.sum(axis=1) + chosen.sum(axis=1), (chances * chosen).sum(axis=1)
    present = chosen.any(axis=1)
    return float((2 * both[present] / sizes[present]).min(initial=1))
