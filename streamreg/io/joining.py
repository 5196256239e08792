"""Several recordings, one after another, as one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from streamreg.io.recording import Recording
from streamreg.io.samples import Description, Piece, Report


def joined_recordings(recordings: dict[str, Recording]) -> Recording:
    """Each follows the last at once, unless their dates show a gap."""
    first_name, first = next(iter(recordings.items()))
    if len(recordings) == 1:
        return first
    report = Report()
    starts = []
    stop = 0
    for name, recording in recordings.items():
        _check_alike(first.description, recording.description, f"{name} and {first_name}")
        start = _dated_start(first.description, recording.description, stop)
        if start < stop:
            raise ValueError(f"{name} starts before the file before it ends: list them in order")
        starts.append(start)
        # Gaps may put its end past its count of rows, but never before.
        ending = recording.pieces(2**16, max((recording.rows or 0) - 1, 0))
        stop = start + max((piece.stop for piece in ending), default=0)
        report.skipped.update(recording.report.skipped)
        report.notes += [f"{name}: {note}" for note in recording.report.notes]
        report.warnings += [f"{name}: {warning}" for warning in recording.report.warnings]

    def pieces(size: int, start: int) -> Iterator[Piece]:
        for offset, recording in zip(starts, recordings.values(), strict=True):
            seconds = offset / (first.sample_rate or 1.0)
            for piece in recording.pieces(size, max(start - offset, 0)):
                times = None if piece.times is None else piece.times + seconds
                yield piece._replace(start=piece.start + offset, times=times)

    counts = [recording.rows for recording in recordings.values()]
    rows = None if None in counts else sum(filter(None, counts))
    return replace(first, rows=rows, pieces=pieces, report=report)


def _check_alike(first: Description, other: Description, names: str) -> None:
    if first.uneven or other.uneven:
        raise ValueError(f"{names} cannot be joined, since their times are uneven")
    if (first.real, first.channels) != (other.real, other.channels):
        raise ValueError(f"{names} have different channels, so they are not one record")
    if not math.isclose(first.sample_rate or 0, other.sample_rate or 0):
        raise ValueError(f"{names} have different rates, so they are not one record")


def _dated_start(first: Description, other: Description, stop: int) -> int:
    """The index of the other's sample 0. Dates in whole seconds show only gaps of a second."""
    if not (first.start_time and other.start_time and first.sample_rate):
        return stop
    began = datetime.fromisoformat(first.start_time)
    resumed = datetime.fromisoformat(other.start_time)
    return stop + lost_samples(began, resumed, stop, first.sample_rate)


def lost_samples(
    began: datetime, resumed: datetime, recorded: int, rate: float, resolution: float | None = None
) -> int:
    """How many went unrecorded between two dates, beyond what their rounding leaves open.

    `resolution` is the last digit that they were written to, in seconds, if that is known.
    """
    began, resumed = (date.replace(tzinfo=date.tzinfo or UTC) for date in (began, resumed))
    late = (resumed - began).total_seconds() - recorded / rate
    fractions = math.gcd(began.microsecond, resumed.microsecond)
    rounding = next(size for size in (10**6, 10**3, 1) if not fractions % size) / 1e6
    return round(late * rate) if abs(late) >= (resolution or rounding) * (1 - 1e-6) else 0
