"""From a column of times to a sample rate and sample numbers."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from streamreg.core.types import Array, Floats, Ints
from streamreg.io.samples import Piece

_JITTER = 0.01  # of a step: at most 1.8° of phase, at the highest frequency
_COARSEST = 0.35  # of a step: times rounded more coarsely cannot show that they are even
_SLIP = 0.25  # of a step, for a clock whose steps are nearly all exact
_HEAD = 2**16  # times that show the step
_LONGEST = 2**52


@dataclass(frozen=True)
class Grid:
    rate: float
    origin: float
    """The time of sample 0."""
    even: bool
    tolerance: float = _JITTER
    """How far from its place a row's time may be, in steps."""
    slip: float = 0.0
    """How far a steady clock strays from the grid through rare corrections, in steps."""

    def places(self, times: Floats) -> tuple[Ints, Array]:
        """The nearest sample numbers, and whether each time is at its own."""
        exact = (times - self.origin) * self.rate
        nearest = np.rint(np.clip(exact, -_LONGEST, _LONGEST))
        return nearest.astype(np.int64), np.abs(exact - nearest) <= self.tolerance


def runs(index: Ints, samples: Array) -> Iterator[Piece]:
    """The rows, split wherever their numbers jump."""
    edges = [0, *(np.flatnonzero(np.diff(index) != 1) + 1).tolist(), len(index)]
    for start, stop in zip(edges, edges[1:] if len(index) else [], strict=False):
        yield Piece(int(index[start]), samples[start:stop])


def _rounding(times: Floats, step: float, unit: float) -> float:
    """The last decimal place that the times were written to, if it is fine beside the step."""
    top = math.floor(math.log10(_COARSEST * step / unit))
    for place in (unit * 10.0**power for power in (top, top - 1)):
        if np.allclose(times / place, np.rint(times / place), rtol=0, atol=1e-3):
            return place
    return 0.0


def _simplest(step: float, slack: float) -> float:
    """The rate with the fewest digits, in itself or in its step, that fits the times as well."""
    for digits in range(12):
        for rate in (1 / float(f"{step:.{digits}e}"), float(f"{1 / step:.{digits}e}")):
            if abs(rate * step - 1) <= slack:
                whole = round(rate)
                return float(whole) if math.isclose(rate, whole, rel_tol=1e-14) else rate
    return 1 / step


def fit_grid(
    chunks: Callable[[], Iterable[Floats]], unit: float, rate: float | None = None
) -> Grid:
    """The grid of rising times, which `chunks` gives as often as asked. `rate` is tried first."""
    head = np.empty(0)
    for times in chunks():
        if len(head := np.r_[head, times[: _HEAD - len(head)]]) == _HEAD:
            break
    steps = np.diff(head)
    if not len(steps):
        if not (rate and len(head)):
            raise ValueError("one row of readings shows no rate: pass --sample-rate")
        return Grid(rate, float(head[0]), True)
    if not (typical := float(np.quantile(steps, 0.5, method="lower"))) > 1e-15:
        raise ValueError(
            "most rows repeat the time of the row before: pass --time none and --sample-rate"
        )
    step = float(steps[np.abs(steps - typical) < typical / 2].mean())
    first = float(head[0])
    last = float(head[0])
    count = 0.0
    distinct = True
    for number, times in enumerate(chunks()):
        jumps = np.rint(np.diff(times, prepend=last) / step)[0 if number else 1 :]
        last = float(times[-1])
        count = count + jumps.sum()
        distinct = distinct and bool(jumps.all())
    if not count < _LONGEST:
        raise ValueError(f"the times span {count:g} steps: one of them must be wrong")
    exact = (last - first) / count
    tolerance = max(_JITTER, 1.001 * _rounding(head[:4096] - first, step, unit) / step)

    def worst(rate: float) -> float:
        exact = ((times - first) * rate for times in chunks())
        return max(float(np.abs(places - np.rint(places)).max()) for places in exact)

    if rate and distinct and abs(rate * exact - 1) < _JITTER and worst(rate) <= tolerance:
        return Grid(rate, first, True, tolerance)
    steady = np.mean(np.abs(steps / step - np.rint(steps / step)) > _JITTER) < 0.01
    if distinct and (error := worst(1 / exact)) <= max(tolerance, _SLIP * steady):
        simple = _simplest(exact, min(2 * error, 0.45 - error) / count + 1e-14)
        reach = max(tolerance, error) + abs(simple * exact - 1) * count
        return Grid(simple, first, True, reach, error * (error > tolerance))
    # Between uneven times the rate only sets the length of a horizon.
    if rate and abs(rate * step - 1) < 0.5:
        return Grid(rate, first, False)
    return Grid(_simplest(step, 0.005), first, False)
