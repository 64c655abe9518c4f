"""Fit, store and reload a project's model, and build the recipe that applies it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

from ..analysis.api import in_memory, scan_to_classify
from ..analysis.recipe import Recipe, load_recipe
from ..analysis.steps.classes import ClassesStep
from ..batch.runner import run_each
from ..data.atomic import saving
from ..data.decision import Decision
from ..data.locking import locked
from ..data.progress import Progress, part
from ..data.scan import Scan, with_channels
from ..data.spread import spread
from ..data.tissue_class import TissueClass
from ..features import FEATURES
from ..measurement.labelled import LabelImage
from ..model.api import Model
from ..model.json_file import digest_of
from ..model.model_file import MODEL_FILE, load_model, to_document
from ..objects.masks import ForegroundClasses
from ..segmentation.api import fit
from ..segmentation.automatic.empty_field import with_absent_classes
from ..segmentation.painting.held_out import ClassErrors, balanced_error, tally_after_correction
from ..segmentation.painting.live import LiveSegmenter
from .adding import file_state
from .entry import Entry, save_json
from .folder import ProjectFolder
from .manifest import Manifest

MODEL = "model.json"
GIVEN_MODEL = "given_model.json"
"""A model from outside the project, which its strokes correct."""
GIVEN_CLASSES = "given_classes.json"
"""A recipe whose classes were voted on elsewhere. With its settings, it takes the vote's place."""
SAMPLED = 5
"""Without strokes, this many images, evenly spread along the list, decide on the classes."""
VOTERS = 3
"""This many images vote on which class is the background, since one of them may be blank."""
HELD_BYTES = 2**29
"""The most bytes of training images that are read into memory. Further images stay lazy."""
REPLACING_MARGIN = 0.1
"""A painted model replaces the automatic result if its error rate on held-out strokes is lower by
this much. A smaller lead on the painted images says little about the others."""
APPLYING = ("padding", "seed", "weights", "adapt")
"""The settings that are not kept in a model, and so are given with it."""
ADJUSTING = ("smoothing", "illumination", "channels")
"""The settings that are applied with a given model too."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The images that a model would be fitted to now.

    Attributes
    ----------
    entries : list of Entry
        The painted images, or if there are none a sample of `SAMPLED` images.
    painted : bool
    manifest : Manifest
    key : str
        A digest of their pixels, strokes and masks, of the settings and of the release.
    given, voted : Model or None
        The models of `GIVEN_MODEL` and of `GIVEN_CLASSES`, where they apply.
    """

    entries: list[Entry]
    painted: bool
    manifest: Manifest
    key: str
    given: Model | None = None
    voted: Model | None = None

    @classmethod
    def of(cls, folder: ProjectFolder, strokes: bool = True) -> Self:
        """The project's training set, or without `strokes` the one it would have if unpainted."""
        manifest, listed = folder.manifest, folder.readable()
        painted = [
            entry
            for entry, metadata in listed.items()
            if strokes and not metadata.excluded and _has_usable_strokes(entry)
        ]
        entries = painted or _sampled(list(listed), {e for e in listed if listed[e].excluded})
        inputs = [
            (
                entry.pixels_key(),
                painted and entry.drawn("strokes").digest,
                entry.drawn("mask").digest,
            )
            for entry in entries
        ]
        settings = {**manifest.settings, "adapt": None, "stains": manifest.steps.get("stains")}
        key = digest_of(version("napari-mixtures"), settings, inputs)
        given, voted = given_model(folder), _voted_model(folder, manifest)
        if (model := given or voted) is not None:
            key = digest_of(key, _model_digest(model), given is None)
        return cls(entries, bool(painted), manifest, key, given, voted)

    def scan(self, entry: Entry) -> Scan:
        """An image as the classes step sees it, in memory unless it is large."""
        return scan_to_classify(in_memory(entry.scan()), Recipe(**self.manifest.steps))

    @property
    def shared(self) -> bool:
        """Whether one model is wanted for all images."""
        return bool(self.given) or self.manifest.settings.get("shared", False)

    @property
    def wants_painted_model(self) -> bool:
        """Whether the settings ask for one model, or for what only a painted model has."""
        painted_only = self.keywords_for(True).keys() - self.keywords_for(False).keys()
        values = (self.manifest.settings[name] for name in painted_only)
        return self.shared or any(value not in (None, "auto", "equal") for value in values)

    @cached_property
    def stroke_ids(self) -> set[int]:
        """The classes that have strokes."""
        entries = self.entries if self.painted else []
        return {class_id for entry in entries for class_id in entry.drawn("strokes").ids}

    @property
    def painted_ids(self) -> set[int]:
        """The classes that have strokes, or are in the given model."""
        return self.stroke_ids | set(self.given.ids.tolist() if self.given else ())

    @property
    def applying(self) -> dict[str, Any]:
        """The settings with which a shared model is applied."""
        names = APPLYING + (ADJUSTING if self.given else ())
        return {name: value for name, value in self.manifest.settings.items() if name in names}

    def keywords_for(self, painted: bool) -> dict[str, Any]:
        """The project's settings as keywords of `fit`, without those that do not apply.

        A `painted` fit drops `classes`. Another drops `priors`, `relative` and features that need
        strokes.
        """
        keywords = {"classes": ClassesStep.classes} | self.manifest.settings
        unused = ["adapt", "shared", *(["classes"] if painted else ["priors", "relative"])]
        features = FEATURES.get(keywords.get("features") or "auto")
        if features is not None and features.needs_strokes and not painted:
            unused.append("features")
        return {name: value for name, value in keywords.items() if name not in unused}


@dataclass(frozen=True, eq=False)
class ProjectFit:
    """A project's `model`, with the project's names for its classes, and what it was fitted to."""

    folder: ProjectFolder
    model: Model
    training: TrainingSet

    @classmethod
    def current(cls, folder: ProjectFolder, progress: Progress, again: bool = False) -> Self:
        """The stored fit, or a new one if that is out of date or a fit is wanted `again`."""
        training = TrainingSet.of(folder)
        model = None if again else stored_model(folder, training)
        if model is None:
            model = _fit_best(folder, training, progress)
            folder.list_classes(model.ids.tolist())
            save_model(folder, model, training)
            # Saving rounds some parameters, and every later run will use them as saved.
            model = stored_model(folder, training) or _named(folder, model)
        return cls(folder, model, training)

    @property
    def from_strokes(self) -> bool:
        """Whether the model has learnt from the strokes. If not, each corrects its own image."""
        return self.training.painted and (self.model.is_painted or bool(self.training.given))

    @property
    def shared(self) -> bool:
        """Whether the model labels every image. If not, each is fitted by itself."""
        return self.model.is_painted or self.training.shared

    @cached_property
    def classes_step(self) -> ClassesStep:
        """The step that labels an image."""
        settings = self.training.applying if self.shared else self.training.keywords_for(False)
        correct = not (self.model.is_painted or self.training.given)
        return ClassesStep(**settings, model=self.model, refit=not self.shared, correct=correct)

    def recipe(self, progress: Progress, objects: Mapping[str, Any] | None = None) -> Recipe:
        """The whole analysis. The keywords of `objects` replace the project's of the same name."""
        manifest, ids = self.training.manifest, self.model.ids.tolist()
        steps: dict[str, Any] = {**manifest.steps, "classes": self.classes_step}
        if objects is None and manifest.objects is None:
            return Recipe(**steps)
        counting = {**(manifest.objects or {}), **(objects or {})}
        if unknown := set(counting.get("class_id") or ()) - set(ids):
            raise ValueError(
                f"Objects of class {min(unknown)} are to be counted, but the classes are {ids}. "
                "Choose among those."
            )
        if len(ids) < 2:
            raise ValueError("One class has no objects. Paint them too, or set more classes.")
        # The background is chosen once, so that the same classes are counted in every image.
        counting["class_id"] = counting.get("class_id") or self.foreground(progress)
        return Recipe(**steps, objects=counting)

    def foreground(self, progress: Progress) -> list[int]:
        """The IDs of all classes but the one that is named or judged to be the background."""
        names = {entry.id: entry.name for entry in self.model.classes}
        named = [k for k, name in names.items() if name.strip().casefold() == "background"]
        background = named[0] if named else self._voted_background(progress)
        return [class_id for class_id in names if class_id != background]

    def _voted_background(self, progress: Progress) -> int | None:
        """The class that most of the first `VOTERS` images show as background. It is cached."""
        path = self.folder.path / "cache" / ".background.json"
        voters = self.training if self.from_strokes else TrainingSet.of(self.folder, strokes=False)
        borders = (self.training.manifest.objects or {}).get("borders")
        key = digest_of(voters.key, _model_digest(self.model), borders)
        ids = [class_id for class_id in self.model.ids.tolist() if class_id != borders]
        with suppress(FileNotFoundError, ValueError, KeyError):
            return json.loads(path.read_bytes())[key]

        def vote(entry: Entry, progress: Progress) -> int | None:
            result = self.classes_step.segment(
                self.training.scan(entry), entry.annotations(), progress
            )
            if "empty" in result.decisions:
                return int(result.model.ids[result.model.weights.argmax()])
            foreground = ForegroundClasses.of(LabelImage.of(result), None, borders).ids
            return next((class_id for class_id in ids if class_id not in foreground), None)

        attempts = run_each(voters.entries[:VOTERS], vote, progress)
        votes = Counter(attempt.result for attempt in attempts if attempt.error is None)
        background = max(votes, key=votes.__getitem__, default=ids[0])
        save_json(path, {key: background})
        return background


def stored_model(folder: ProjectFolder, training: TrainingSet | None = None) -> Model | None:
    """The last model that was fitted. None if there is none, or it is of another `training` set."""
    path = folder.path / MODEL
    if training is None:
        return _named(folder, load_model(path)) if path.exists() else None
    with suppress(FileNotFoundError, ValueError):
        key, digest = json.loads((folder.path / "cache" / ".fit.json").read_bytes())
        if key == training.key and digest == _model_digest(model := load_model(path)):
            return _named(folder, model)
    return None


def given_model(folder: ProjectFolder) -> Model | None:
    """The model that `Project.set_model` was given, if any."""
    path = folder.path / GIVEN_MODEL
    return load_model(path) if path.exists() else None


def _voted_model(folder: ProjectFolder, manifest: Manifest) -> Model | None:
    """The model of `GIVEN_CLASSES`, unless the project's settings have been changed since."""
    if not (path := folder.path / GIVEN_CLASSES).exists():
        return None
    step, settings = load_recipe(path).steps["classes"], dict(manifest.settings)
    if settings.pop("shared", False):
        return None
    present = ClassesStep(**settings, model=step.model, refit=True, listed=step.listed)
    return step.model if present.to_json() == step.to_json() else None


def save_model(folder: ProjectFolder, model: Model | None, training: TrainingSet | None) -> None:
    """Write model.json with the project's class names and colours.

    With no `model`, the stored one is rewritten. `training` is recorded as what it was fitted to.
    """
    path = folder.path / MODEL
    with saving(folder.path), locked(path):
        if (model := model or stored_model(folder)) is not None:
            _named(folder, model).save(path, overwrite=True)
        if training is not None:
            fitted = [training.key, _model_digest(load_model(path))]
            save_json(folder.path / "cache" / ".fit.json", fitted)


def anonymous(model: Model) -> Model:
    """A model without its class names, colours and the project's decisions. It labels alike."""
    decisions = {
        n: choice for n, choice in model.decisions.items() if n not in ("classes", "strokes")
    }
    classes = tuple(TissueClass.numbered(entry.id) for entry in model.classes)
    return replace(model, classes=classes, decisions=decisions)


def _fit_best(folder: ProjectFolder, training: TrainingSet, progress: Progress) -> Model:
    """Return the automatic model, unless a painted one is needed or does better on the strokes."""

    def decided(model: Model, evidence: str) -> Model:
        value = "replace" if model.is_painted else "correct"
        return model.decided(strokes=Decision(value, evidence, "shared"))

    can_replace, last = len(training.painted_ids) > 1, part(progress, 0.6, 1)
    if training.given:
        return fit_painted(training, progress)
    if can_replace and training.wants_painted_model:
        return decided(fit_painted(training, progress), "The settings ask for a painted model.")
    unpainted = TrainingSet.of(folder, strokes=False)
    try:
        automatic = training.voted or _automatic_model(folder, unpainted, part(progress, 0, 0.4))
    except ValueError:
        if not can_replace:
            raise
        return decided(fit_painted(training, last), "No classes are found without strokes.")
    if not training.painted:
        return automatic
    if not can_replace:
        return decided(automatic, "Only one class is painted.")
    if unknown := training.painted_ids - set(automatic.ids.tolist()):
        return decided(fit_painted(training, last), f"Class {min(unknown)} is only in the strokes.")
    error = _corrected_error(ProjectFit(folder, automatic, training), part(progress, 0.4, 0.6))
    evidence = f"Of held-out strokes, the corrected automatic result gets {error:.0%} wrong"
    if error <= REPLACING_MARGIN:
        return decided(automatic, f"{evidence}.")
    painted = fit_painted(training, last)
    painted_error = sum(expert.weight * expert.error for expert in painted.experts)
    best = painted if painted_error + REPLACING_MARGIN < error else automatic
    return decided(best, f"{evidence}, and a painted model {painted_error:.0%}.")


def _automatic_model(folder: ProjectFolder, unpainted: TrainingSet, progress: Progress) -> Model:
    """The model of `_fit_automatic`. It is cached, since strokes do not change it."""
    path = folder.path / "cache" / ".automatic.json"
    with suppress(FileNotFoundError, ValueError, KeyError):
        return MODEL_FILE.read(json.loads(path.read_bytes())[unpainted.key])
    document = to_document(_fit_automatic(unpainted, progress))
    save_json(path, {unpainted.key: document})
    return MODEL_FILE.read(document)


def _corrected_error(automatic: ProjectFit, progress: Progress) -> float:
    """The automatic result's error rate on held-out strokes. Each image's tally is cached."""
    training, path = automatic.training, automatic.folder.path / "cache" / ".held_out.json"
    step, tallies = replace(automatic.classes_step, model=anonymous(automatic.model)), {}
    with suppress(FileNotFoundError, ValueError):
        tallies = json.loads(path.read_bytes())
    recipe_key = Recipe(**training.manifest.steps, classes=step).key

    def tally(entry: Entry, progress: Progress) -> tuple[str, ClassErrors]:
        key = digest_of(recipe_key, entry.pixels_key(), entry.drawings_key())
        if key in tallies:
            return key, tallies[key]
        scan, annotations = training.scan(entry), entry.annotations()
        model = step.uncorrected_model(scan, annotations, progress)
        return key, tally_after_correction(
            scan, model, annotations.strokes, annotations.mask, step.padding
        )

    # An image that fails here fails again in the run, which says so.
    attempts = run_each(training.entries, tally, progress)
    current = dict(attempt.result for attempt in attempts if attempt.error is None)
    save_json(path, current)
    return balanced_error([row for rows in current.values() for row in rows])


def fit_painted(training: TrainingSet, progress: Progress) -> Model:
    """Fit one model to the strokes of all the training images, or correct the given one."""
    if training.given is not None:
        return _corrected(training.given, training, progress)
    scans, masks = _opened(training, training.entries, part(progress, 0, 0.1))
    strokes = [entry.marks("strokes") for entry in training.entries]
    rest = part(progress, 0.1, 1)
    return fit(scans, mask=masks, scribbles=strokes, **training.keywords_for(True), progress=rest)


def _corrected(model: Model, training: TrainingSet, progress: Progress) -> Model:
    """Correct a model by the strokes of each training image in turn."""
    entries = training.entries if training.painted else []
    for done, entry in enumerate(entries):
        share = part(progress, done / len(entries), (done + 1) / len(entries))
        (scan,), (mask,) = _opened(training, [entry], share)
        settings = training.applying
        if len(settings.get("channels") or ()) == model.channels.count:
            scan = with_channels(scan, settings.pop("channels"))  # The model knows only those.
        strokes = entry.marks("strokes")
        model = LiveSegmenter(scan, mask).segment(strokes, model, share, **settings).model
    return model


def _fit_automatic(training: TrainingSet, progress: Progress) -> Model:
    """Fit each sampled image alone, and take the commonest number of classes.

    Returns the first model with that number, or, if the model is shared, a joint fit with it.
    """

    def fit_alone(entry: Entry, progress: Progress) -> Model:
        (scan,), (mask,) = _opened(training, [entry], progress)
        return fit(scan, mask=mask, **training.keywords_for(False), progress=progress)

    attempts = list(run_each(training.entries, fit_alone, part(progress, 0, 0.8)))
    # An image that fails here fails again in the run, which says so.
    models = {attempt.item: attempt.result for attempt in attempts if attempt.error is None}
    if not models:
        raise (attempts and attempts[0].error) or ValueError("The project has no image to analyse.")
    kinds = {entry: (len(model.classes), model.channels.count) for entry, model in models.items()}
    # An empty field says nothing of the others' classes.
    filled = {entry: kinds[entry] for entry in kinds if "empty" not in models[entry].decisions}
    votes = Counter((filled or kinds).values())
    classes, channels = usual = min(votes, key=lambda kind: (-votes[kind], kind))
    model = next(models[entry] for entry, kind in (filled or kinds).items() if kind == usual)
    if not filled:  # The images that were not sampled may have objects, which need a class.
        return with_absent_classes(
            model, [TissueClass.numbered(k) for k in range(1, max(classes, 2) + 1)]
        )
    if training.shared:
        rest = part(progress, 0.8, 1)
        scans, masks = _opened(training, [e for e in kinds if kinds[e][1] == channels], rest)
        keywords: dict[str, Any] = training.keywords_for(False) | {"classes": classes}
        model = fit(scans, mask=masks, **keywords, progress=rest)
    if training.keywords_for(False)["classes"] != "auto":
        return model
    evidence = f"{votes[usual]} of {len(models)} images that were fitted alone have this many."
    return model.decided(classes=Decision(classes, evidence, "classes"))


def _has_usable_strokes(entry: Entry) -> bool:
    return bool(entry.drawn("strokes").ids) and file_state(entry) != "changed"


def _sampled(entries: Sequence[Entry], excluded: set[Entry]) -> list[Entry]:
    """Up to `SAMPLED` evenly spaced images that are not excluded.

    They are chosen before exclusion, so that excluding any other image does not cause a refit.
    """
    for pool in (entries, [entry for entry in entries if entry not in excluded]):
        if kept := [pool[i] for i in spread(len(pool), SAMPLED) if pool[i] not in excluded]:
            return kept
    return []


def _opened(
    training: TrainingSet, entries: Sequence[Entry], progress: Progress
) -> tuple[list[Scan], list[Any]]:
    """The images and their masks. One that has changed is taken without its annotations."""
    scans, masks, held, recipe = [], [], 0, Recipe(**training.manifest.steps)
    for entry in entries:
        changed = file_state(entry) == "changed"
        scan = entry.read(entry.locate().path) if changed else entry.scan()
        held += scan.data.nbytes
        scans.append(scan_to_classify(in_memory(scan) if held <= HELD_BYTES else scan, recipe))
        masks.append(None if changed else entry.marks("mask"))
        progress(0)
    return scans, masks


def _named(folder: ProjectFolder, model: Model) -> Model:
    """The model with the project's names and colours for its classes."""
    named = {entry.id: entry for entry in folder.classes(model.ids.tolist())}
    return replace(model, classes=tuple(named[entry.id] for entry in model.classes))


def _model_digest(model: Model) -> str:
    return digest_of(to_document(anonymous(model)))
