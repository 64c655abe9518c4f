"""When DICOM frames were taken, and how far along a catheter's pullback."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from pydicom.valuerep import DT

from .fields import Fields

MILLISECOND = 1e3
SECOND = 1e6
DAY = 86400 * SECOND
EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class Timestamps(NamedTuple):
    """What a frame says of its time, most trusted first, and NaN where it says nothing.

    `rank` is only an order. The others are in microseconds, which a float holds exactly.
    """

    rank: float
    offset: float
    heart_phase: float
    acquired: float
    time_of_day: float
    reference: float
    trigger: float
    created: float


class PullbackMotor(NamedTuple):
    """A motor's `rate` in mm a second, and the frames at which it starts and stops, from 1."""

    rate: float
    start: int | None
    stop: int | None

    def distances(self, times: np.ndarray) -> tuple[float, ...]:
        """Each frame's mm from the start, given its seconds. NaN while the motor is off."""
        moving = slice(max(self.start or 1, 1) - 1, self.stop or None)
        if not times[moving].size:
            return ()
        distances = np.full(len(times), np.nan)
        distances[moving] = self.rate * (times[moving] - times[moving][0])
        return tuple(distances.round(9).tolist())


def pullback(fields: Fields) -> PullbackMotor | None:
    """The settings of a motorised IVUS pullback, or None for any other acquisition."""
    rate = fields.number("IVUSPullbackRate")
    if not rate or fields.get("IVUSAcquisition") not in (None, "", "MOTOR_PULLBACK", "MOTORIZED"):
        return None
    start, stop = (fields.number(f"IVUSPullback{end}FrameNumber") for end in ("Start", "Stop"))
    return PullbackMotor(abs(rate), int(start or 0) or None, int(stop or 0) or None)


def frame_interval(fields: Fields) -> float | None:
    """The seconds between a cine's frames, if the file gives one figure for them."""
    gaps = set(fields.numbers("FrameTimeVector")[1:])
    time = fields.number("FrameTime") or (gaps.pop() if len(gaps) == 1 else 0)
    rate = fields.number("CineRate") or 0
    return time / 1000 if time > 0 else 1 / rate if rate > 0 else None


def cine_times(fields: Fields, count: int) -> list[float] | None:
    """Each frame's seconds since the first, from the gap ahead of each (PS3.3 C.7.6.5.1.2)."""
    gaps = fields.numbers("FrameTimeVector", count)[1:]
    if not any(gaps) or min(gaps) < 0:
        return None
    return (np.cumsum((0, *gaps)) / 1000).tolist()


def timestamps(fields: Fields) -> Timestamps:
    """Read all of a frame's time fields."""

    def scaled(unit: float, *names: str) -> float:
        value = fields.number(*names)
        return np.nan if value is None else value * unit

    # In a gated cine the trigger delay is the time. In other series it only jitters.
    gated = (fields.number("CardiacNumberOfImages") or 0) > 1
    gated |= fields.number("NominalCardiacTriggerDelayTime") is not None
    trigger = scaled(MILLISECOND, "NominalCardiacTriggerDelayTime", "TriggerTime")
    date, time = fields.get("AcquisitionDate"), fields.get("AcquisitionTime")
    acquired = fields.get("FrameAcquisitionDateTime") or fields.get("AcquisitionDateTime")
    created = fields.get("ContentTime") if fields.get("ImagePositionPatient") else None
    return Timestamps(
        rank=scaled(1, "TemporalPositionIndex", "TemporalPositionIdentifier"),
        offset=scaled(SECOND, "TemporalPositionTimeOffset"),
        heart_phase=trigger if gated else np.nan,
        acquired=_microseconds(acquired or (date and time and f"{date}{time}")),
        time_of_day=_microseconds(time and f"{EPOCH:%Y%m%d}{time}"),
        reference=scaled(MILLISECOND, "FrameReferenceTime"),
        trigger=trigger,
        created=_microseconds(created and f"{EPOCH:%Y%m%d}{created}"),
    )


def in_time_order(
    table: np.ndarray, read: Sequence[Timestamps]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Sort each column of a table of frame numbers by time.

    Parameters
    ----------
    table : ndarray of int, of shape (moments, n)
        Each column lists the frames of one slice and channel, in the order of their instances.
    read : sequence of Timestamps
        One for each frame.

    Returns
    -------
    table : ndarray
        Sorted by the first clock that tells each column's frames apart, or else as it was.
    times : ndarray of shape (moments,), or None
        The seconds from the first row's start to each row's, if a clock agrees with that order.
    """
    values = dict(zip(Timestamps._fields, np.array(read, float).T, strict=True))
    for undated in (values["time_of_day"], values["created"]):
        if np.ptp(undated) > DAY / 2:  # the series ran past midnight
            undated[undated < DAY / 2] += DAY
    for clock in values.values():
        if (np.diff(np.sort(clock[table], axis=0), axis=0) > 0).all():
            table = np.take_along_axis(table, clock[table].argsort(axis=0), axis=0)
            break
    for name, clock in values.items():
        if name != "rank" and (np.diff(clock[table], axis=0) > 0).all():
            starts = clock[table].min(axis=1)
            return table, (starts - starts[0]) / SECOND
    return table, None


def _microseconds(text: object) -> float:
    """A DICOM date and time as microseconds since `EPOCH`, or NaN."""
    try:
        moment = DT(str(text).replace(":", "")) if text else None  # old files have 12:30:00
    except ValueError:
        moment = None
    if moment is None:
        return np.nan
    zone = moment.tzinfo or UTC
    return (datetime.combine(moment.date(), moment.time(), zone) - EPOCH) / timedelta(
        microseconds=1
    )
