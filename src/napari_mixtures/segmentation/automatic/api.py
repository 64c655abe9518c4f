"""Finding classes with no help from the user: every choice of such a fit, in its order."""

from collections.abc import Sequence
from dataclasses import replace

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise
from ...data.progress import Progress, part
from ...data.spread import thinned
from ...data.tissue_class import TissueClass
from ...engine.sampling import pooled
from ...engine.tiles import read_regions
from ...features import FEATURES
from ...features.averaged import Averaged
from ...features.neighbourhood import Neighbourhood
from ...features.values import Values
from ...mixture.moments import check_moments
from ...model.api import UNFITTED, Model
from ...model.misfit import unbounded_features, with_baseline_misfit
from ...prepare.channel_choice import (
    channel_decision,
    choose_channels,
    grey_channel,
    without_faults,
)
from ...prepare.patches import scattered
from ...prepare.survey import Survey
from ...prepare.variogram import measure_noise
from ...priors import PRIORS
from ..options import Options
from ..reasons import describe_choices
from .by_atlas import fit_to_atlas
from .by_moments import fit_by_moments
from .class_count import count_classes
from .contextual_em import fit_contextual
from .densities import fitted, on_features, plain_fit, with_clusters, with_levels
from .haze_search import find_haze
from .one_channel import find_levels
from .several_channels import find_clusters, leading_channel

MOSTLY = 0.25
"""Scattered pixels serve a plain mixture if this share of them is analysed."""


def fit_automatic(surveys: Sequence[Survey], options: Options, progress: Progress) -> Model:
    """One model for all these images, with the decisions that led to it."""
    sample, scan = pooled([one.sample for one in surveys]), surveys[0].source.scan
    wanted = options.channels or (grey_channel(sample) if scan.is_colour else None)
    channels, block = choose_channels(sample, options.classes or 2, wanted)
    noise = measure_noise(block)
    draft = Model(
        (),
        UNFITTED,
        (),
        channels.of_scan(scan),
        Values(),
        PRIORS[options.spatial](options.smoothing, noise.width(block.ratios), noise.grain),
        options.settings,
        decisions={
            **surveys[0].decisions,
            "channels": channel_decision(channels, options.channels),
        },
    )
    searching = options.smoothing > 0 and (options.spatial, options.method) == ("potts", "em")
    flattens = searching and options.features == "auto" and bool(options.illumination)
    flattens &= not options.atlas
    objects = False
    if len(block.values) == 1 and (flattens or options.classes is None):
        features, objects = find_haze(block, noise)
        draft = replace(draft, features=features) if flattens and features.share else draft
    if options.features not in ("auto", "values"):
        draft = replace(draft, features=FEATURES[options.features].sized_to(block, noise))
    draft = _counted(draft, sample, block, noise, objects, options)
    progress(0.2)

    usual = replace(options, classes=len(draft.classes))
    if options.family == "auto" and draft.features.halo(block.ratios).any():
        # The positive families would move the origin, which such features need not follow.
        usual = replace(usual, family="gaussian")
    if options.method == "moments":
        check_moments(len(draft.classes), len(channels.used))
        usual = replace(usual, family="gaussian", method="em", partial_volume=False)
    if options.atlas:
        maps = [
            one.sample.with_values(read_regions(one.atlas, one.regions))
            for one in surveys
            if one.atlas
        ]
        model = fit_to_atlas(draft, block, pooled(maps), noise, usual)
    elif draft.added_features or options.features in ("averaged", "neighbourhood"):
        model = on_features(draft, block, usual)
    elif options.smoothing == 0:
        spread = scattered(surveys[0].source, options.seed) if len(surveys) == 1 else None
        seen = draft.features(block)
        if spread and spread.valid.mean() > MOSTLY and not draft.features.halo(block.ratios).any():
            seen = channels(without_faults(channels, spread))
        most = 2**18 if len(block.values) == 1 else 2**16
        model = fitted(draft, *plain_fit(thinned(seen.pixels, most), usual))
    elif options.spatial == "contextual":
        fit = fit_contextual(block, len(draft.classes), options, progress)
        model = fitted(replace(draft, features=Neighbourhood()), fit)
    else:
        picture = scan.axes in ("yxc", "tyxc") and scan.size("c") > 2 and not scan.channel_names
        model = _under_prior(draft, sample, block, noise, scan.is_colour or picture, usual)
    if options.method == "moments":
        sources = [one.source for one in surveys]
        model = fit_by_moments(model, sample, block, sources, options.seed, part(progress, 0.3, 1))
    model = replace(model, decisions={**model.decisions, **describe_choices(model, noise, options)})
    return with_baseline_misfit(model, unbounded_features(model, sample))


def _counted(
    draft: Model, sample: Block, block: Block, noise: Noise, objects: bool, options: Options
) -> Model:
    """With as many classes as were asked for, or as there are."""
    decision = Decision.given("classes", options.classes)
    if options.classes is None:
        decision = count_classes(block, draft.channels(sample), noise, objects, options.seed)
    classes = tuple(TissueClass.numbered(number + 1) for number in range(decision.value))
    return replace(draft.decided(classes=decision), classes=classes)


def _under_prior(
    draft: Model, sample: Block, block: Block, noise: Noise, colour: bool, options: Options
) -> Model:
    """Find the classes in averaged values, and then describe the pixels as they are."""
    count = len(draft.classes)
    if len(block.values) > 1 or options.method != "em":
        clusters = find_clusters(block, noise, count, options)
        free = options.family in ("auto", "gaussian") and options.method == "em"
        draft = draft.decided(unsure=clusters.unsure())
        lead = leading_channel(clusters) if free and not (colour or options.channels) else None
        if lead is None and options.features == "auto" and clusters.textured():
            draft = replace(draft, features=Averaged.sized_to(block, noise))
            return on_features(draft, block, options, continuum=True)
        if lead is None:
            return with_clusters(draft, sample, clusters, options)
        used = [draft.channels.used[lead]]
        evidence = "This one shows the classes by itself, and the others would only blur them."
        draft = draft.decided(channels=Decision(used, evidence, "channels"))
        draft = replace(draft, channels=draft.channels.only(lead))
        noise = measure_noise(block := block.with_values(block.values[lead, None]))
    unbounded = draft.features(draft.channels(sample))
    block = replace(unbounded, valid=block.valid)
    found, unsure = find_levels(block, unbounded, noise, count)
    return with_levels(draft.decided(unsure=unsure), block, found, options)
