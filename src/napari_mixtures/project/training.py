"""A project's one model: from all the strokes, or else from some of the images alone."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from ..data.decision import Decision
from ..data.progress import Progress, part
from ..data.scan import Scan
from ..data.spread import spread
from ..features import FEATURES
from ..model.api import Model
from ..model.json_file import plain
from ..model.model_file import load_model, to_document
from ..segmentation.api import fit
from .durable import UPDATING, digest_of, published, save_json
from .entry import Entry, in_memory
from .folder import Folder
from .manifest import FITTING, Manifest

MODEL = "model.json"
SAMPLED = 5
"""Without strokes, this many images, evenly spread along the list, decide on the classes."""
HELD_BYTES = 2**29
"""Of the images of one fit, so much is read into memory. The others stay lazy."""


@dataclass(frozen=True, eq=False)
class Basis:
    """The images that a model would be fitted to now. `key` changes if anything of that does."""

    entries: list[Entry]
    painted: bool
    manifest: Manifest
    key: str

    @classmethod
    def of(cls, folder: Folder) -> "Basis":
        manifest, every = folder.manifest, folder.entries()
        painted = [one for one in every if one.drawn("strokes").ids and not one.facts.excluded]
        entries = painted or _sampled(every)
        drawn = [
            (one.pixels_key(), one.drawn("strokes").digest, one.drawn("mask").digest)
            for one in entries
        ]
        settings = manifest.keywords((*FITTING, "shared"))
        key = digest_of(version("napari-mixtures"), settings, drawn)
        return cls(entries, bool(painted), manifest, key)

    @property
    def shared(self) -> bool:
        """Whether the model labels every image. If not, each is fitted by itself."""
        return self.painted or self.manifest.settings.get("shared", False)

    @property
    def keywords(self) -> dict[str, Any]:
        """For `fit`. Strokes count the classes themselves, and some settings wait for them."""
        keywords = {"classes": "auto"} | self.manifest.keywords(FITTING)
        keywords.pop("classes" if self.painted else "priors", None)
        features = FEATURES.get(keywords.get("features", "auto"))
        if features is not None and features.needs_strokes and not self.painted:
            del keywords["features"]
        return keywords

    def recipe(self, classes: int) -> str:
        """Images that are each fitted alone share only their settings and their `classes`."""
        own = self.key if self.shared else (version("napari-mixtures"), classes)
        return digest_of(own, self.manifest.settings)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model with its basis."""

    model: Model
    basis: Basis

    @property
    def recipe(self) -> str:
        """Changes if the labels of any image would, other than by a change to that image."""
        return self.basis.recipe(len(self.model.classes))


def current(folder: Folder, progress: Progress, again: bool = False) -> Fitted:
    """The project's model, which is fitted and saved if it is out of date or wanted `again`."""
    basis = Basis.of(folder)
    model = None if again else stored_model(folder, basis)
    if model is None:
        model = (fit_painted if basis.painted else _fit_automatic)(basis, progress)
        folder.list_classes(model.ids.tolist())
        with UPDATING:
            model = _with_names(folder, model)
            _save(folder, model)
            save_json(folder.path / "cache" / ".fit.json", [basis.key, _digest(to_document(model))])
    return Fitted(model, basis)


def stored_model(folder: Folder, basis: Basis | None = None) -> Model | None:
    """The last model that was fitted. None if there is none, or it is of another `basis`."""
    path = folder.path / MODEL
    if basis is not None:
        try:
            made = json.loads((folder.path / "cache" / ".fit.json").read_bytes())
            if made != [basis.key, _digest(json.loads(path.read_bytes()))]:
                return None
        except (FileNotFoundError, ValueError, KeyError):
            return None
    return _with_names(folder, load_model(path)) if path.exists() else None


def rename_in_model(folder: Folder) -> None:
    """Keep the names in the model's file, which may be used without the project."""
    with UPDATING, suppress(ValueError):  # A damaged model is replaced by the next fit.
        if (model := stored_model(folder)) is not None:
            _save(folder, model)


def fit_painted(basis: Basis, progress: Progress) -> Model:
    scans, masks = _opened(basis.entries, part(progress, 0, 0.1))
    strokes = [one.marks("strokes") for one in basis.entries]
    rest = part(progress, 0.1, 1)
    return fit(scans, mask=masks, scribbles=strokes, **basis.keywords, progress=rest)


def _fit_automatic(basis: Basis, progress: Progress) -> Model:
    """The commonest number of classes, as all these images together or the first has them."""
    models, failures, count = {}, [], len(basis.entries)
    for done, entry in enumerate(basis.entries):
        step = part(progress, done / (count + 1), (done + 1) / (count + 1))
        try:
            scan, mask = in_memory(entry.scan()), entry.marks("mask")
            models[entry] = fit(scan, mask=mask, **basis.keywords, progress=step)
        except (ValueError, OSError) as error:  # It fails again in the run, which says so.
            failures.append(error)
    if not models:
        raise failures[0] if failures else ValueError("The project has no image to analyse.")
    kinds = {entry: (len(one.classes), one.channels.count) for entry, one in models.items()}
    # A blank image has one class, and says nothing of the others.
    votes = Counter(kind for kind in kinds.values() if kind[0] > 1) or Counter(kinds.values())
    usual = min(votes, key=lambda kind: (-votes[kind], kind))
    model = next(models[entry] for entry, kind in kinds.items() if kind == usual)
    if basis.shared:
        scans, masks = _opened([one for one in kinds if kinds[one][1] == usual[1]], progress)
        keywords: dict[str, Any] = basis.keywords | {"classes": usual[0]}
        model = fit(scans, mask=masks, **keywords, progress=part(progress, count / (count + 1), 1))
    if basis.keywords["classes"] != "auto":
        return model
    evidence = f"{votes[usual]} of {len(models)} images that were fitted alone have this many."
    return model.decided(classes=Decision(usual[0], evidence, "classes"))


def _sampled(every: Sequence[Entry]) -> list[Entry]:
    """Excluding an image changes the sample only if the image was in it."""
    chosen = [every[i] for i in spread(len(every), SAMPLED)]
    kept = [one for one in chosen if not one.facts.excluded]
    if kept or len(chosen) == len(every):
        return kept
    return _sampled([one for one in every if not one.facts.excluded])


def _opened(entries: Sequence[Entry], progress: Progress) -> tuple[list[Scan], list[Any]]:
    scans, held = [], 0
    for entry in entries:
        scan = entry.scan()
        held += scan.data.nbytes
        scans.append(in_memory(scan) if held <= HELD_BYTES else scan)
        progress(0)
    return scans, [one.marks("mask") for one in entries]


def _with_names(folder: Folder, model: Model) -> Model:
    named = {one.id: one for one in folder.classes(model.ids.tolist())}
    return replace(model, classes=tuple(named[one.id] for one in model.classes))


def _save(folder: Folder, model: Model) -> None:
    with published(folder.path / MODEL) as stand_in:
        model.save(stand_in)


def _digest(document: dict[str, Any]) -> str:
    """Of a model's file, but for its classes' names and colours."""
    return digest_of({**plain(document["model"]), "classes": None})
