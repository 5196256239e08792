"""What stamps show of a sensor's pace: its rate, and how closely the rows keep to it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from streamreg.core.types import Array, Floats

HEAD = 2**16
"""How many stamps show the step."""
TELLING_ROWS = 32
"""How many tell steps that jitter widely from events that come at random."""
_JITTER = 0.01  # of a step: at most 1.8° of phase, at the highest frequency
_COARSEST = 0.35  # of a step: stamps rounded more coarsely cannot show that they are even
_SLIP = 0.25  # of a step, for a clock whose steps are nearly all exact
_LONGEST = 2**52  # steps
_ROWS_FOR_ROUNDING = 200  # fewer rounded stamps give a rate that soon drifts from them
_LONGEST_BURST_SECONDS = 1.0  # rarer bursts are taken for a sensor that samples in spells
_RATE_DIGITS = 0.005  # how closely a typical rate is given
_WILD = 1000  # times the span of all the other stamps
_CROWDED = 20  # times closer than the mean: such stamps tell arrival, and no sampling
_AGREEMENT = 0.1  # between a stated rate and the stamps' own


@dataclass(frozen=True)
class Pace:
    rate: float
    origin: float
    """The time of sample 0, on the stamps' scale."""
    uneven: bool = False
    """The stamps lie on no grid, so each row's own time matters."""
    follows: Literal["stamps", "arrivals"] | None = None
    """Set if the rows come in steps that can be counted, by a clock that may stray."""
    tolerance: float = _JITTER
    """How far from its place on the grid a row may be and count as there, in steps."""
    slip: float = 0.0
    """How far a steady clock strays from the grid through rare corrections, in steps."""
    spread: float = 0.0
    """How late stamps may be as a rule, in seconds, if that is half a step or more."""
    bursts: bool = False
    """The stamps tell when rows arrived together, not when each was sampled."""
    lead: float = 0.0
    """How early stamps are that were cut to whole seconds, at most."""
    delay: float = 0.0
    """How late the end of a burst is on average, in seconds."""
    doubt: float = 0.0
    """The share by which jitter may have put the rate off."""


def _rounding(stamps: Floats, step: float, unit: float) -> float:
    """The last decimal place that the stamps were written to, if it is fine beside the step."""
    top = math.floor(math.log10(_COARSEST * step / unit))
    for place in (unit * 10.0**power for power in (top, top - 1)):
        if np.allclose(stamps / place, np.rint(stamps / place), rtol=0, atol=1e-3):
            return place
    return 0.0


def _simplest(step: float, slack: float) -> float:
    """The rate with the fewest digits, in itself or in its step, that fits the stamps as well."""
    for digits in range(12):
        for rate in (1 / float(f"{step:.{digits}e}"), float(f"{1 / step:.{digits}e}")):
            if abs(rate * step - 1) <= slack:
                whole = round(rate)
                return float(whole) if math.isclose(rate, whole, rel_tol=1e-14) else rate
    return 1 / step


def _usual_steps(steps: Floats) -> Floats:
    """Those within a half of the median. None are, if most stamps repeat."""
    median = float(np.quantile(steps, 0.5, method="lower"))
    return steps[np.abs(steps - median) < median / 2] if median > 1e-15 else steps[:0]


def even_pace(
    head: Floats, chunks: Callable[[], Iterable[Floats]], unit: float, rate: float | None
) -> Pace | None:
    """The grid that all the stamps lie on, if there is one. `rate` is tried first.

    `chunks` gives the stamps as often as asked, and `head` is the first of them.
    """
    if len(head) == 1 and rate:
        return Pace(rate, float(head[0]))
    if len(head) < 2:
        raise ValueError("one row of readings shows no rate: pass --sample-rate")
    steps = np.diff(head)
    if not len(usual := _usual_steps(steps)):
        return None
    step = float(usual.mean())
    first = float(head[0])
    last = first
    count = 0.0
    for number, stamps in enumerate(chunks()):
        jumps = np.rint(np.diff(stamps, prepend=last) / step)[0 if number else 1 :]
        if not (jumps > 0).all():
            return None
        last = float(stamps[-1])
        count += jumps.sum()
    if not count < _LONGEST:
        return None
    exact = (last - first) / count
    tolerance = max(_JITTER, 1.001 * _rounding(head[:4096] - first, step, unit) / step)

    def worst(rate: float) -> float:
        exact = ((stamps - first) * rate for stamps in chunks())
        return max(float(np.abs(places - np.rint(places)).max()) for places in exact)

    if rate and abs(rate * exact - 1) < _JITTER and worst(rate) <= tolerance:
        return Pace(rate, first, tolerance=tolerance)
    steady = np.mean(np.abs(steps / step - np.rint(steps / step)) > _JITTER) < 0.01
    if (error := worst(1 / exact)) > max(tolerance, _SLIP if steady else 0):
        return None
    simple = _simplest(exact, min(2 * error, 0.45 - error) / count + 1e-14)
    reach = max(tolerance, error) + abs(simple * exact - 1) * count
    return Pace(simple, first, tolerance=reach, slip=error if error > tolerance else 0.0)


def burst_pace(head: Floats, rate: float | None) -> Pace | None:
    """The pace of even samples that were stamped in bursts, or to whole seconds, if these were."""
    steps = np.diff(head)
    reach = min(len(head) // 4, 1024)
    if not reach:
        return None
    coarse = float(np.median(head[reach:] - head[:-reach])) / reach
    ends = np.flatnonzero(steps > max(coarse, np.ptp(head[:reach]) / reach, 1e-15) / 2)
    if len(ends) < 3 or len(ends) > 0.6 * len(steps):
        return None
    # From the end of one burst to the end of the next, but for those with an outage between.
    seconds = np.diff(head[ends])
    rows = np.diff(ends)
    usual = np.abs(seconds / rows / np.median(seconds / rows) - 1) < 0.5
    repeats = np.mean(steps == 0) > 0.4
    if np.mean(steps < coarse / _CROWDED) > 0.6:
        # These are surely bursts, however uneven. A delay is made up for, and an outage is not.
        lasting = np.minimum.accumulate((head[ends] - coarse * ends)[::-1])[::-1]
        scatter = np.median(np.abs(seconds - coarse * rows))
        usual = np.diff(lasting) < max(np.median(seconds) / 2, 4 * scatter)
    if usual.mean() < 0.7:
        return None
    step, lateness = _floor(np.cumsum([0, *rows[usual]]), np.cumsum([0, *seconds[usual]]))
    delay = float(lateness.mean())
    doubt = 4 * delay / math.sqrt(len(lateness)) / float(seconds[usual].sum())
    period = float(np.quantile(seconds[usual], 0.9))
    stated = rate is not None and abs(rate * step - 1) < max(_AGREEMENT, doubt)
    if not (stated or repeats or (rate is None and period <= _LONGEST_BURST_SECONDS)):
        return None
    if not (rate and stated):
        rate = _simplest(step, max(doubt, step / seconds[usual].sum()))
    # A stamp that was cut to a whole minute or second is early, not late.
    cut_to = next((size for size in (60, 1) if repeats and not np.any((head - head[0]) % size)), 0)
    lead = max(cut_to - 1 / rate, 0.0)
    # A stamp is never earlier than its sample, so the least late row dates the others.
    origin = float(np.min(head[ends[:8]] - ends[:8] / rate)) + lead
    pace = Pace(rate, origin, spread=period, bursts=True, lead=lead, delay=delay)
    if stated:
        return replace(pace, follows="arrivals")
    return replace(pace, follows="stamps", doubt=doubt)


def _floor(rows: Array, seconds: Floats) -> tuple[float, Floats]:
    """The step of a line through the least late stamp at each end, and how late all are."""
    step = float(seconds[-1] / rows[-1])
    third = max(len(rows) // 3, 1)
    for _ in range(3):
        lateness = seconds - step * rows
        first = int(lateness[:third].argmin())
        last = len(rows) - third + int(lateness[-third:].argmin())
        step = float((seconds[last] - seconds[first]) / (rows[last] - rows[first]))
    lateness = seconds - step * rows
    return step, lateness - lateness.min()


def loose_pace(head: Floats, rate: float | None) -> Pace:
    """The pace of stamps that lie on no grid."""
    steps = np.diff(head)
    if not len(usual := _usual_steps(steps)):
        if not rate:
            raise ValueError(
                "most rows repeat the time of the row before: pass --time none and --sample-rate"
            )
        return Pace(rate, float(head[0]), follows="arrivals", spread=len(head) / rate, bursts=True)
    step = float(usual.mean())
    stated = rate is not None and abs(rate * step - 1) < 0.5
    # Of the steps between events that come at random a third are usual, so a few prove little.
    telling = len(head) >= TELLING_ROWS or stated or len(usual) == len(steps) > 5
    whole = np.abs(steps / step - np.rint(steps / step).clip(1)) < 0.2
    counted = (telling and len(usual) > 0.72 * len(steps)) or whole.mean() > 0.8
    wide = counted and np.mean(steps < step / 2) > 0.01
    if wide:
        # A late stamp lengthens one step and shortens the next, so both must count.
        usual = steps[(steps >= 0) & (steps < 2.5 * step)]
        step = float(usual.mean())
    doubt = 3 * float(usual.std() / usual.sum()) if counted and not stated else 0.0
    if not (rate and stated):
        rate = _simplest(step, max(_RATE_DIGITS, doubt))
    wild_start = len(head) > 2 and head[0] > head[1:3].max()
    origin = float(head[1] - step if wild_start else head[0])
    follows: Literal["stamps"] | None = "stamps" if counted else None
    spread = step if wide else 0.0
    return Pace(rate, origin, uneven=True, follows=follows, spread=spread, doubt=doubt)


def mended_pace(head: Floats, rate: float | None) -> Pace | None:
    """The pace of stamps that keep exact steps, but for a few that are wild or go back."""
    steps = np.diff(head)
    usual = _usual_steps(steps)
    if steps.min() >= 0 or len(usual) < 0.8 * len(steps) or np.ptp(usual) > _JITTER * usual[0]:
        return None
    step = float(usual.mean())
    if not (rate and abs(rate * step - 1) < _JITTER):
        rate = _simplest(step, float(np.ptp(usual)) / step + 1e-14)
    return Pace(rate, float(_tamed(head)[0]), follows="stamps")


def _tamed(head: Floats) -> Floats:
    """With one wild stamp, if there is just one, put beside its neighbour."""
    distances = np.abs(head - np.median(head))
    wildest = int(distances.argmax())
    others = np.delete(head, wildest)
    if len(others) < 3 or not distances[wildest] > _WILD * np.ptp(others) > 0:
        return head
    step = float(np.diff(others).min())
    return np.insert(others, wildest, others[wildest - 1] + step if wildest else others[0] - step)


def early_pace(head: Floats, unit: float, rate: float | None, precision: float = 0.0) -> Pace:
    """The pace of a feed, by its first stamps, each of which may be off by `precision` seconds."""
    head = _tamed(head)
    # On a network, a few rows come twice or overtake each other.
    if len(ordered := np.unique(head)) > 3 and 0 < np.mean(np.diff(head) <= 0) < 0.2:
        steps = np.diff(ordered)
        if steps.min() > 0.6 * steps.mean() and ordered[0] == head[:3].min():
            head = ordered
    even = even_pace(head, lambda: [head], unit, rate)
    if even and not rate and len(head) < _ROWS_FOR_ROUNDING:
        places = (head - even.origin) * even.rate
        even = even if np.abs(places - np.rint(places)).max() <= _JITTER else None
    if even and rate in (None, even.rate):
        simple = rate or _simplest(1 / even.rate, precision / np.ptp(head) + 1e-14)
        return replace(even, rate=simple, follows="stamps")
    return burst_pace(head, rate) or loose_pace(head, rate)
