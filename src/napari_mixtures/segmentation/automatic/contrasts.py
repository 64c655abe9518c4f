"""Extend one channel's partial-volume mixture to the image's other contrasts.

The likeliest clusters of a T1 scan with FLAIR follow lesions and partial volumes, so the tissues
are found in the leading channel alone. The others then add to it in two ways.

- Each component gets a Gaussian in the other channels, which helps where two tissues differ there.
  A mixed component's mean lies between those of its two tissues.
- Pixels that the other channels show to be no normal tissue, such as lesions, get components of
  their own. These belong to the tissue that surrounds them.

References
----------
.. [1] Van Leemput, Maes, Vandermeulen, Colchester and Suetens (2001). Automated segmentation of
   multiple sclerosis lesions by model outlier detection. IEEE Transactions on Medical Imaging
   20(8).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from ...data.block import Block
from ...data.decision import Decision
from ...data.spread import thinned
from ...engine.kernels import gaussian_taps, smooth
from ...mixture.density import Density
from ...mixture.families import Constraints, Gaussian
from ...mixture.samples import Samples
from ...model.api import Model
from ...model.channels import Channels
from ...prepare.channel_choice import without_faulty_pixels


@dataclass(frozen=True)
class ContrastTuning:
    """The tuned values of the extension to other contrasts."""

    outlier_sigmas: float = 3.0
    """In robust standard deviations of its class. A pixel further from the value that its leading
    channel predicts is an outlier. 2.5 does as well."""
    context_sigma: float = 3.0
    """In pixels. The window in which an outlier's surrounding tissue is found. 5 does as well."""
    min_context: float = 0.15
    """The fraction of that window which another tissue must fill. Deep in a large region of
    outliers none does, so that region keeps its class."""
    min_pixels: int = 20
    """Fewer sampled outliers than this get no component."""


TUNING = ContrastTuning()


def add_contrasts(model: Model, channels: Channels, sample: Block) -> Model:
    """Return a partial-volume model of several channels.

    Parameters
    ----------
    model : Model
        A Gaussian partial-volume model of one channel's values.
    channels : Channels
        That channel, followed by the others.
    sample : Block
        Patches of the image, in every channel.
    """
    block = channels(without_faulty_pixels(channels, sample))
    indices = thinned(np.flatnonzero(block.valid))
    x, density = block.flat[:, indices].astype(float), model.density
    ranks, pure = np.unique(model.mixture.ranks, return_index=True)
    medians = _conditional_medians(x[1:], density.posteriors(x[:1])[pure])
    means = np.transpose([np.interp(model.positions, ranks, column) for column in medians.T])
    labels, residuals = _labels_and_residuals(model, means, block)
    scores = _standard_scores(residuals, labels, indices)
    is_outlier = block.valid & (np.abs(scores).max(axis=0) > TUNING.outlier_sigmas)

    floor = Samples.of(x).floor(1)
    inliers = indices[~is_outlier.ravel()[indices]]
    tied = np.cov(residuals.reshape(len(residuals), -1)[:, inliers]) + np.diag(floor[1:])
    covariances = [block_diag(leading, tied) for leading in density.components.covariances]
    normal = Gaussian(np.c_[density.components.means, means], np.array(covariances))

    hosts = _host_classes(labels, is_outlier, block, len(model.classes)).ravel()[indices]
    groups, owners = _outlier_groups(scores.reshape(len(scores), -1)[:, indices], hosts)
    outliers = [
        Gaussian.estimate(x, group[None] * 1.0, Constraints(floor), None) for group in groups
    ]
    shares = np.array([group.mean() for group in groups])
    weights, priors = (
        np.r_[(1 - shares.sum()) * values, shares]
        for values in (density.weights, np.exp(density.log_priors))
    )
    evidence = "The first shows the tissues by itself, and the others refine them."
    return replace(
        model.decided(channels=Decision(list(channels.used), evidence, "channels")),
        channels=channels,
        density=Density(Gaussian.join([normal, *outliers]), weights, priors=priors),
        owners=(*model.owners, *owners),
        positions=(*model.positions, *map(float, owners)),
    )


def _conditional_medians(others: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
    """Each class's median (K, C) of `others` (C, N), by its `responsibilities` (K, N)."""
    medians = []
    for values in others:
        order = np.argsort(values, kind="stable")
        cumulative = np.cumsum(responsibilities[:, order], axis=1)
        medians.append(values[order[(cumulative < cumulative[:, -1:] / 2).sum(axis=1)]])
    return np.transpose(medians)


def _labels_and_residuals(
    model: Model, means: np.ndarray, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    """Class indices (T, Z, Y, X) by the leading channel, and the others' residuals (C, T, Z, Y, X).

    A residual is a value less its prediction from the leading channel, which is interpolated
    between the components' `means` (J, C).
    """
    mixture, levels = model.mixture, model.density.components.means[:, 0]
    labels = (mixture.log_likelihoods(block.flat[:1]) + mixture.log_priors[:, None]).argmax(axis=0)
    order = np.argsort(levels)
    predicted = [np.interp(block.values[0], levels[order], column) for column in means[order].T]
    return labels.reshape(block.valid.shape), block.values[1:] - predicted


def _standard_scores(residuals: np.ndarray, labels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`residuals` (C, T, Z, Y, X) in robust deviations of their class's, at the flat `indices`."""
    sampled, classes = residuals.reshape(len(residuals), -1)[:, indices], labels.ravel()[indices]
    deviations = np.full((len(residuals), labels.max() + 1), np.inf)
    for k in np.unique(classes):
        deviations[:, k] = 1.4826 * np.median(np.abs(sampled[:, classes == k]), axis=1)
    return residuals / np.where(deviations > 0, deviations, np.inf)[:, labels]


def _host_classes(
    labels: np.ndarray, is_outlier: np.ndarray, block: Block, n_classes: int
) -> np.ndarray:
    """Each outlier's class index (T, Z, Y, X), and -1 elsewhere.

    Altered tissue can pass for an inner class in the leading channel, so those outliers take the
    commonest class of the normal pixels around them. The outer classes keep theirs.
    """
    window, is_normal = (
        gaussian_taps(TUNING.context_sigma * block.ratios),
        block.valid & ~is_outlier,
    )
    context = np.stack(
        [smooth((is_normal & (labels == k)).astype(np.float32), window) for k in range(n_classes)]
    )
    is_inner = (labels > 0) & (labels < n_classes - 1)
    hosts = np.where(
        is_inner & (context.max(axis=0) > TUNING.min_context), context.argmax(axis=0), labels
    )
    return np.where(is_outlier, hosts, -1)


def _outlier_groups(scores: np.ndarray, hosts: np.ndarray) -> tuple[list[np.ndarray], list[int]]:
    """Group outliers by class, and by the channel and sign of the largest of their `scores` (C, N).

    Returns each group's members as a mask (N,), and its class index.
    """
    directions = np.r_[scores, -scores].argmax(axis=0)
    pairs, counts = np.unique(np.c_[hosts, directions][hosts >= 0], axis=0, return_counts=True)
    kept = pairs[counts >= TUNING.min_pixels].tolist()
    return [(hosts == k) & (directions == side) for k, side in kept], [k for k, _ in kept]
