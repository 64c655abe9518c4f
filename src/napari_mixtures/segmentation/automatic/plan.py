"""Resolve every choice of an unsupervised fit once, into a frozen plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise
from ...data.progress import Progress
from ...data.scan import STAINS, Scan
from ...data.tissue_class import TissueClass
from ...engine.sampling import pool_samples
from ...features.averaged import Averaged
from ...features.local_contrast import LocalContrast
from ...mixture.moments import check_moments
from ...model.api import UNFITTED, Model
from ...model.channels import Channels
from ...prepare.channel_choice import channel_decision, choose_channels, grey_channel
from ...prepare.patches import reduced_plane
from ...prepare.survey import Survey
from ...prepare.variogram import measure_noise
from ...priors import PRIORS
from ..options import Options
from .class_choice import ClassChoice
from .clusters import ClusterFit, find_clusters, leading_channel
from .empty_field import EMPTY
from .object_channel import choose_object_channel
from .stained_nuclei import without_bare_glass

Fitter = Literal[
    "atlas", "empty", "features", "independent", "contextual", "levels", "clusters", "continuum"
]


@dataclass(frozen=True, eq=False)
class FitPlan:
    """What to fit, to which pixels, and how. Fitters only read it.

    Attributes
    ----------
    fitter : str
        The key of the function that fits the mixture, in `api.FITTERS`.
    template : Model
        The classes, channels, features, spatial prior and decisions. It has no density yet.
    surveys : sequence of Survey
        The prepared images.
    sample : Block
        Their pooled patches, in every channel.
    block : Block
        The sample in the template's channels, with hot and dead pixels marked invalid.
    noise : Noise
        The noise in `block`.
    clusters : ClusterFit or None
        The clusters, if they had to be found in order to choose the fitter.
    family : str
        The name of the components' family, or "auto" to choose it by likelihood.
    method : {"em", "viterbi", "kmeans"}
        The method of moments starts from an EM fit, so it is "em" here.
    partial_volume : bool or "auto"
        Whether to add components for pixels that mix two classes.
    seed : int
    progress : callable
        Called with the fraction of the whole fit that is done.
    contrasts : Channels or None
        If the template has only the leading one of several channels, all of them, with that first.
    fallback : FitPlan or None
        The plan to follow instead, if those other channels cannot be added to the leading one.
    """

    fitter: Fitter
    template: Model
    surveys: Sequence[Survey]
    sample: Block
    block: Block
    noise: Noise
    clusters: ClusterFit | None
    family: str
    method: str
    partial_volume: bool | str
    seed: int
    progress: Progress
    contrasts: Channels | None = None
    fallback: "FitPlan | None" = None

    @property
    def n_classes(self) -> int:
        return len(self.template.classes)

    @cached_property
    def features(self) -> Block:
        """The template's features of the `sample`, with hot and dead pixels clipped but valid."""
        return self.template.features.in_parts(self.template.channels(self.sample))


def resolve_plan(surveys: Sequence[Survey], options: Options, progress: Progress) -> FitPlan:
    """Choose the channels, features, number of classes, family and fitter, in that order.

    Each choice reads the options, the pooled sample of the surveys, and the earlier choices.
    """
    sample = pool_samples([survey.sample for survey in surveys])
    scan = surveys[0].source.scan
    requested = options.channels or (grey_channel(sample) if scan.is_colour else None)
    if by_first_stain := not requested and STAINS in scan.metadata:
        requested = (0,)
    choose = partial(_choose_classes, surveys, sample, options)
    channels, choice = choose(requested)
    decisions = {"channels": channel_decision(channels, options.channels, by_first_stain)}
    if not requested and choice.may_need_one_channel:
        decisions |= choose_object_channel(choice.block, channels.used)
        if len(chosen := decisions["channels"].value) == 1:
            channels, choice = choose(chosen)
    block = choice.block
    noise, features, class_count = choice.noise, choice.features(), choice.class_count
    classes = tuple(TissueClass.numbered(index + 1) for index in range(class_count.value))
    if class_count.value == 1 and not options.classes:
        classes, decisions["empty"] = (replace(classes[0], name="Background"),), EMPTY
    elif class_count.value > 1 and choice.is_empty:
        decisions |= {"empty": EMPTY, "unsure": EMPTY}
    progress(0.2)

    by_moments = options.method == "moments"
    if by_moments:
        check_moments(class_count.value, len(channels.used))
    # With "auto" a positive family shifts the values' origin, which a filter need not follow.
    # The contextual mixture has a default family of its own.
    is_filtered = features.halo(block.ratios).any() and options.spatial != "contextual"
    is_gaussian = by_moments or (options.family == "auto" and is_filtered)
    template = Model(
        classes,
        UNFITTED,
        (),
        channels.of_scan(scan),
        features,
        PRIORS[options.spatial](
            options.smoothing, noise.smoothing_sigma(block.ratios), noise.grain
        ),
        options.settings,
        decisions={**surveys[0].decisions, **decisions, "classes": class_count},
    )
    method = "em" if by_moments else options.method
    # Only partial-volume components hold the border between two classes at a given value.
    is_outlined = isinstance(features, LocalContrast)
    partial_volume = bool(options.partial_volume) if is_outlined else options.partial_volume
    plan = FitPlan(
        fitter=_choose_fitter(template, method, options),
        template=template,
        surveys=surveys,
        sample=sample,
        block=block,
        noise=noise,
        clusters=None,
        family="gaussian" if is_gaussian else options.family,
        method=method,
        partial_volume=not by_moments and partial_volume,
        seed=options.seed,
        progress=progress,
    )
    return _resolve_clusters(plan, options) if plan.fitter == "clusters" else plan


def _choose_classes(
    surveys: Sequence[Survey], sample: Block, options: Options, requested: Sequence[int] | None
) -> tuple[Channels, ClassChoice]:
    """Select the `requested` channels of the pooled `sample`, or all that have signal."""
    channels, block = choose_channels(sample, options.classes or 2, requested)
    uncorrected = all_pixels = channels(sample)
    if any(survey.uncorrected for survey in surveys):
        samples = [survey.uncorrected or survey.sample for survey in surveys]
        uncorrected = channels.unbounded()(pool_samples(samples))
    is_nuclear_stain = STAINS in surveys[0].source.scan.metadata and channels.used == (0,)
    if is_nuclear_stain and options.classes in (None, 2):
        block = without_bare_glass(block, sample)
    reduced = partial(_reduced_plane, surveys[0], channels)
    return channels, ClassChoice(block, all_pixels, uncorrected, reduced, options, is_nuclear_stain)


def _reduced_plane(survey: Survey, channels: Channels) -> Block | None:
    """Return the middle of a survey's sampled planes, reduced, or None if it is too large."""
    t, z, *_ = survey.regions[len(survey.regions) // 2]
    plane = reduced_plane(survey.source, t.start, (z.start + z.stop) // 2)
    return plane and channels(plane)


def _choose_fitter(template: Model, method: str, options: Options) -> Fitter:
    if options.atlas:
        return "atlas"
    if "empty" in template.decisions and len(template.classes) > 1:
        return "empty"
    if template.added_features or options.features in ("averaged", "neighbourhood"):
        return "features"
    if options.smoothing == 0:
        return "independent"
    if options.spatial == "contextual":
        return "contextual"
    return "levels" if len(template.channels.used) == 1 and method == "em" else "clusters"


def _resolve_clusters(plan: FitPlan, options: Options) -> FitPlan:
    """Cluster the sample, and choose among one channel alone, smoothed pixels and the clusters."""
    clusters = find_clusters(plan.block, plan.noise, plan.n_classes, plan.method, plan.seed)
    template = plan.template.decided(unsure=clusters.stability())
    may_drop_channels = (
        plan.family in ("auto", "gaussian")
        and plan.method == "em"
        and not options.channels
        and not _is_photograph(plan.surveys[0].source.scan)
    )
    joint = replace(plan, template=template, clusters=clusters)
    if options.features == "auto" and clusters.is_textured():
        features = Averaged.sized_to(plan.block, plan.noise)
        joint = replace(plan, fitter="continuum", template=replace(template, features=features))
    if not may_drop_channels or (leading := leading_channel(clusters)) is None:
        return joint
    channels, index = template.channels, leading.channel
    evidence = "This one shows the classes by itself, and the others would only blur them."
    decision = Decision([channels.used[index]], evidence, "channels")
    block = plan.block.with_values(plan.block.values[index, None])
    return replace(
        plan,
        fitter="levels",
        template=replace(plan.template, channels=channels.only(index)).decided(channels=decision),
        block=block,
        noise=measure_noise(block),
        contrasts=channels.led_by(index),
        fallback=None if leading.is_better else joint,
    )


def _is_photograph(scan: Scan) -> bool:
    """Whether the channels are colours: marked as such, or three or more, unnamed and last."""
    unnamed = scan.axes in ("yxc", "tyxc") and scan.size("c") > 2 and not scan.channel_names
    return scan.is_colour or unnamed
