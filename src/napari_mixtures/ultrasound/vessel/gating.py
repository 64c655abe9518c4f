"""`gate`: the stillest frame of each heartbeat, from the pictures alone."""

from typing import Any

import numpy as np
from scipy import ndimage

from ...data.progress import Progress, part
from ...data.scan import Scan
from .frames import BATCH, Frames, as_pullback, as_stored, places_of

THUMBNAIL = 48
"""In pixels along a side. Blocks this coarse average out speckle, and show the wall's motion."""
BLUR = 1.2
"""In those pixels. Motion by less than this changes a thumbnail in proportion."""
BEAT_S = (0.3, 1.7)
"""The shortest and longest heartbeat that is sought: 200 and 35 a minute."""
BEAT_FRAMES = (5, 100)
"""The same in frames: the least that can show a beat, and the most if the rate is not known."""
LEAST_BEATS = 3
"""Fewer swings than this could be the catheter's own."""
EVIDENCE = 0.9
"""The least plainness of a beat, in standard errors, times the root of its depth as a share of
the difference between frames. Simulated jitter and wandering seldom reach it."""
CHANGE = 1.7
"""The factor by which one beat may be longer or shorter than those about it."""
IRREGULAR = 2.0
"""What a beat pays for the squared logarithm of that factor. Motion costs about 1."""
WORTH = 0.3
"""What a picked frame earns, so that the beats at the pullback's ends are not left out."""


def gate(
    image: Any,
    *,
    axes: str | None = None,
    frame_rate: float | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Pick the stillest frame of each heartbeat in a pullback, with no ECG.

    The heart rate may vary along the pullback.

    Parameters
    ----------
    image : array or Scan
        Frames along z or t, in grey or RGB. It may be lazy.
    axes : str, optional
        As in `Scan`.
    frame_rate : float, optional
        Frames a second, in place of the scan's own. It narrows the search to 35 to 200 beats a
        minute. Without any, a beat may be 5 to 100 frames long.
    progress : callable, optional
        Called with the share done.

    Returns
    -------
    ndarray of int, of shape (beats,)
        The frames' indices, in order.

    Raises
    ------
    ValueError
        If no heartbeat is to be found, as in fewer than three beats or frames that are gated.

    Notes
    -----
    Frames a whole beat apart are more alike than those between them. That gives the length of a
    beat at each place. Dynamic programming then finds the chain of frames, about a beat apart,
    that move least and are most alike.

    Examples
    --------
    >>> from napari_mixtures.samples.ivus import beating_pullback
    >>> len(gate(beating_pullback(frames=240, size=64).scan))
    10
    """
    scan = as_pullback(as_stored(image, axes), axes)
    frames = Frames(scan)
    beats = _beat_lengths(scan, frame_rate, frames.count)
    if not beats.size:
        raise ValueError(
            f"No heartbeat can be found in {frames.count} frames: it takes {LEAST_BEATS} beats of "
            f"at least {BEAT_FRAMES[0]} frames each."
        )
    apart = _differences(frames, int(2 * beats[-1]), progress)
    local = _local_beats(apart, beats)
    picked = _chain(apart, local)
    part(progress, 0, 1)(1)
    return picked


def _beat_lengths(scan: Scan, frame_rate: float | None, count: int) -> np.ndarray:
    """The lengths in frames that a beat could have."""
    least, most = map(float, BEAT_FRAMES)
    times = places_of(scan, frame_rate=frame_rate).get("time_s")
    if times is not None and np.ptp(times) > 0:
        rate = (count - 1) / np.ptp(times)
        least, most = max(least, BEAT_S[0] * rate), BEAT_S[1] * rate
    return np.arange(int(least), int(min(most, count / LEAST_BEATS)) + 1)


def _differences(frames: Frames, reach: int, progress: Progress | None) -> np.ndarray:
    """(frames, lags): the squared distance from each frame to those after it, or else NaN."""
    count = frames.count
    apart, recent = np.full((count, reach + 1), np.nan, np.float32), np.empty(0)
    for start in range(0, count, BATCH):
        part(progress, 0, 0.95)(start / count)
        stop = min(start + BATCH, count)
        new = np.array(frames.read(_thumbnail, range(start, stop)))
        recent = np.concatenate([recent[-reach:], new]) if start else new
        for frame, own in zip(range(start, stop), new, strict=True):
            lags = np.arange(min(frame, reach) + 1)
            apart[frame - lags, lags] = np.sum((recent[frame - stop - lags] - own) ** 2, axis=1)
    return apart


def _thumbnail(grey: np.ndarray, strokes: object) -> np.ndarray:
    """Of length 1 and mean 0, so that gain does not matter. It is NaN if the frame is blank."""
    small = np.nan_to_num(grey)
    for axis, size in enumerate(grey.shape):
        step = max(size // THUMBNAIL, 1)
        small = np.add.reduceat(small, np.arange(0, size, step), axis, float)
        small = small.take(np.arange(size // step), axis)
    small = ndimage.gaussian_filter(small - small.mean(), BLUR).ravel()
    return (small / (np.linalg.norm(small) or np.nan)).astype(np.float32)


def _local_beats(apart: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """The length of a beat at each frame, or a `ValueError` if there is none.

    As the lag grows, the difference between frames swells within a beat and dips at a whole one.
    Steady change does neither, and wandering only swells.
    """
    dips, swells = _bend(apart, beats, 2 / 3, 4 / 3), -_bend(apart, beats * 2 / 3, 1 / 2, 3 / 2)
    plain = np.minimum(_plainness(dips, beats), _plainness(swells, beats))
    swing = np.minimum(_mean(dips), _mean(swells)).clip(0)
    found = plain * np.sqrt(swing) > EVIDENCE
    if not found.any():
        raise ValueError(
            "No heartbeat is to be found: the frames do not come back to the same picture at "
            "regular intervals. They may be gated already."
        )
    # Three beats dip too, so the first deep dip is taken.
    depths = np.where(found, _mean(dips), 0)
    first = beats[np.argmax(depths > depths.max() / 2)]
    usual = beats[np.argmax(depths * (beats < 1.5 * first))]
    near = (beats > usual / CHANGE) & (beats < usual * CHANGE)
    known = np.isfinite(dips[:, near]).all(axis=1)
    if not known.any():
        return np.full(len(apart), float(usual))
    along = ndimage.gaussian_filter1d(dips[known][:, near], 1.5 * usual, axis=0)
    middles = np.flatnonzero(known) + usual / 2
    return np.interp(np.arange(len(apart)), middles, beats[near][along.argmax(axis=1)])


def _bend(apart: np.ndarray, lags: np.ndarray, less: float, more: float) -> np.ndarray:
    """(frames, lags): the share by which the difference at a lag is below those on either side."""

    def at(wanted: np.ndarray) -> np.ndarray:
        whole, share = np.divmod(wanted, 1)
        whole = whole.astype(int)
        return apart[:, whole] * (1 - share) + apart[:, whole + 1] * share

    beside = (at(less * lags) + at(more * lags)) / 2
    return 2 * (beside - at(lags)) / (beside + at(lags) + 1e-9)


def _plainness(values: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """Each column's mean in standard errors, where the frames of one beat count as one."""
    plainness = np.zeros(len(beats))
    for i, beat in enumerate(beats):
        own = values[np.isfinite(values[:, i]), i]
        if len(own) > beat:
            spread = ndimage.uniform_filter1d(own, int(beat), mode="wrap").std() + 1e-6
            plainness[i] = own.mean() / spread * np.sqrt(len(own) / beat - 1)
    return plainness


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def _chain(apart: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """The frames, about a beat apart, that move least and are most like one another."""
    count, usual = len(apart), float(np.median(beats))
    span = max(round(usual / 12), 1)
    motion = np.pad(apart[: -2 * span, 2 * span], span, constant_values=np.nan)
    motion = _scaled(motion, usual)
    motion = ndimage.gaussian_filter1d(motion, usual / 20) - WORTH
    low, high = np.nanquantile(apart[:, round(usual / 2) : round(usual) + 1], [0.05, 0.75])
    unlike = np.nan_to_num((apart - low) / (high - low + 1e-9), nan=1)
    best, before = np.full(count, np.inf), np.full(count, -1)
    for frame, beat in enumerate(beats):
        best[frame] = 0 if frame < 1.25 * beat else np.inf
        longest = min(int(beat * CHANGE), frame, apart.shape[1] - 1)
        lags = np.arange(int(np.ceil(beat / CHANGE)), longest + 1)
        costs = best[frame - lags] + IRREGULAR * np.log(lags / beat) ** 2
        costs += 0.3 * unlike[frame - lags, lags]
        if lags.size and costs.min() < best[frame]:
            best[frame], before[frame] = costs.min(), frame - lags[costs.argmin()]
        best[frame] += motion[frame]
    last = max(count - int(1.25 * beats[-1]), 0)
    picked = [last + int(best[last:].argmin())]
    while before[picked[-1]] >= 0:
        picked.append(before[picked[-1]])
    return np.array(picked[::-1])


def _scaled(motion: np.ndarray, beat: float) -> np.ndarray:
    """From 0 at the least motion within a beat or so, to 1 at the usual. Unknown motion is 1."""
    known = np.isfinite(motion)
    filled = np.interp(np.arange(len(motion)), np.flatnonzero(known), motion[known])
    low = ndimage.percentile_filter(filled, 5, int(3 * beat))
    high = ndimage.percentile_filter(filled, 70, int(3 * beat))
    return np.where(known, (filled - low) / (high - low + 1e-9), 1)
