"""The `forward` and `auto` rules: judge each λ of a fixed grid by its recent forecast errors."""

import math

import numpy as np

from streamreg._jit import helper, kernel, summing_kernel
from streamreg._types import Array, Floats, Ints, State
from streamreg.factor.spectrum import Spectrum
from streamreg.selection.search import GRID, fill_grid, settle, vertex
from streamreg.status import Status

RULES = ("auto", "forward")

_FORWARD = int(Status.FORWARD)
_MOST_ERRORS = 256  # longer windows and horizons score every few samples
_STRIP = 32
_NEVER = -(2**62)


class Scoreboard:
    """For each channel and grid λ, the sum of squared forecast errors over the last window.

    Sums never subtract: the ring of errors is turned into suffix sums once a lap, and a score is
    one of those plus the errors of the current lap.
    """

    def __init__(self, window: int, lead: int, channels: int) -> None:
        self.lead, self.stride = lead, -(-max(window, lead) // _MOST_ERRORS)
        # Counting back from the forecasts' origins, so that all is forgotten in two windows.
        errors = max(max(window - lead + 1, window // 2) // self.stride, 1)
        self._grid = _grid(float(window))
        self._arrays = {
            "forecasts": np.zeros((channels, lead // self.stride + 2, 2, GRID)),
            "targets": np.full((channels, lead // self.stride + 2), _NEVER),
            # The last row is the current lap's total; the last column counts the errors.
            "errors": np.zeros((channels, errors + 2, GRID + 1)),
            "next": np.full(channels, _NEVER),
        }

    def choose(
        self, spectrum: Spectrum, row: Array, level: Floats, targets: Ints, ends: Ints,
        samples: Array, offset: int, channels: Ints, slots: Ints, always: bool,
        penalty: Floats, status: Ints, error: Floats,
    ) -> None:  # fmt: skip
        """Take in a run of forecasts, and overrule `penalty` where its record is clearly worse.

        Row i of `spectrum` forecasts sample `targets[i]` through `row = a V` and `level`. It is
        known at sample `ends[i]`, where a choice is due in row `slots[i]` of the outputs, unless
        that is −1. `samples` (channels, time) starts at index `offset`. With `always`, `penalty`
        stands only until there is a record. `error` gets the chosen λ's mean squared error.
        """
        _follow(
            *(spectrum.singular, spectrum.samples, spectrum.projection, row, level, targets, ends),
            *(samples, offset, channels, slots, always, self.stride, self._grid),
            *(*self._arrays.values(), penalty, status, error),
        )

    def get_state(self) -> State:
        return self._arrays

    def set_state(self, state: State) -> None:
        for name, array in self._arrays.items():
            array[:] = state[name]


@kernel
def _grid(window: float) -> Floats:
    """A tone's column has energy `window`. Forecasts need no λ as faint as the search's lowest."""
    grid = np.empty(GRID)
    fill_grid(1e-1 * window, window, grid)
    return grid


@helper
def _forecast(
    gains: Floats,
    projection: Floats,
    row: Array,
    first: int,
    lanes: int,
    terms: Floats,
    out: Floats,
) -> None:
    """Forecasts for a strip of lanes at each grid λ: real parts, then imaginary, by lane."""
    twice = 1.0 if len(projection) == 2 else 0.0
    for k in range(len(row)):
        re, im, weight = projection[0, k, first:], projection[-1, k, first:], row[k]
        real, imaginary = terms[k], terms[k, terms.shape[1] // 2 :]
        for lane in range(lanes):
            real[lane] = weight.real * re[lane] - twice * weight.imag * im[lane]
            imaginary[lane] = weight.imag * re[lane] + twice * weight.real * im[lane]
    np.dot(terms.T, gains, out)


@summing_kernel
def _least(scores: Floats) -> float:
    # As integers, non-negative floats keep their order, and the minimum vectorises.
    bits = scores.view(np.int64)
    least = bits[0]
    for g in range(GRID):
        least = min(least, bits[g])
    return float(np.int64(least).view(np.float64))


@helper
def _overrule(
    scores: Floats, grid: Floats, proposed: float, always: bool
) -> tuple[float, int, float]:
    """λ, its status (−1 to keep the proposal's) and its mean squared error."""
    count, lowest = scores[GRID], _least(scores)
    if count == 0:
        return proposed, -1, 0.0
    step = math.log(grid[1] / grid[0])
    if not always:
        place = min(max(math.log(proposed / grid[0]) / step, 0.0), GRID - 1.000001)
        g = int(place)
        record = scores[g] + (scores[g + 1] - scores[g]) * (place - g)
        # The best of many λ looks better than it is, and the more so after few errors.
        if not record > lowest * (1.1 + 16 / count):
            return proposed, -1, record / count
    best = 0
    while scores[best] > lowest:
        best += 1
    best, status = settle(best, lowest, scores[0], scores[GRID - 1])
    shift = 0.0 if status else vertex(scores[best - 1], scores[best], scores[best + 1])
    return grid[best] * math.exp(shift * step), status | _FORWARD, lowest / count


@kernel
def _follow(
    singular: Floats, counts: Floats, projection: Floats, row: Array, level: Floats,
    targets: Ints, ends: Ints, samples: Array, offset: int, channels: Ints, slots: Ints,
    always: bool, stride: int, grid: Floats,
    forecasts: Floats, filed: Ints, errors: Floats, due: Ints,
    penalty: Floats, status: Ints, error: Floats,
) -> None:  # fmt: skip
    bases, n = singular.shape
    shared, ring, laps = len(level) // bases, filed.shape[1], errors.shape[1] - 2
    width = min(shared, _STRIP)
    gains, terms, fresh = np.empty((n, GRID)), np.zeros((n, 2 * width)), np.empty((2 * width, GRID))
    scores = np.empty(GRID + 1)
    i = slot = 0
    for basis in range(bases):
        for k in range(n):
            for g in range(GRID):
                gains[k, g] = singular[basis, k] / (singular[basis, k] ** 2 + grid[g])
        for first in range(basis * shared, (basis + 1) * shared, width):
            lanes = min(width, (basis + 1) * shared - first)
            _forecast(gains, projection, row[basis], first, lanes, terms, fresh)
            for lane in range(lanes):
                c = channels[slot]
                # A tick is a scored sample: tick t is sample t × stride − 1.
                tick, apart = divmod(targets[i] + 1, stride)
                now = (ends[i] + 1) // stride
                if due[c] < now - laps - ring:
                    for place in range(laps + 2):
                        for g in range(GRID + 1):
                            errors[c, place, g] = 0.0
                    due[c] = now
                if apart == 0 and counts[basis] > 0:
                    place = tick % ring
                    filed[c, place] = tick
                    for g in range(GRID):
                        forecasts[c, place, 0, g] = fresh[lane, g] + level[first + lane]
                        forecasts[c, place, 1, g] = fresh[width + lane, g]
                while due[c] <= now:
                    at = due[c] * stride - 1 - offset
                    truth = samples[c, at] if at >= 0 else np.nan
                    _score(errors, forecasts, filed, c, due[c], truth)
                    due[c] += 1
                if slots[i] >= 0:
                    place, out = now % laps + 1, slots[i] * len(channels) + slot
                    for g in range(GRID + 1):
                        scores[g] = errors[c, place, g] + errors[c, laps + 1, g]
                    penalty[out], flags, error[out] = _overrule(scores, grid, penalty[out], always)
                    status[out] = status[out] if flags < 0 else flags
                slot += 1
                if slot == len(channels):
                    i, slot = i + 1, 0


@helper
def _score(
    errors: Floats, forecasts: Floats, filed: Ints, c: int, tick: int, truth: complex
) -> None:
    laps = errors.shape[1] - 2
    place, source = tick % laps, tick % filed.shape[1]
    if place == 0:
        for earlier in range(laps - 2, -1, -1):
            for g in range(GRID + 1):
                errors[c, earlier, g] += errors[c, earlier + 1, g]
        for g in range(GRID + 1):
            errors[c, laps + 1, g] = 0.0
    if filed[c, source] != tick or truth != truth:
        for g in range(GRID + 1):
            errors[c, place, g] = 0.0
        return
    for g in range(GRID):
        re, im = truth.real - forecasts[c, source, 0, g], truth.imag - forecasts[c, source, 1, g]
        square = re * re + im * im
        errors[c, place, g] = square if square < 1e304 else 1e304
    errors[c, place, GRID] = 1.0
    for g in range(GRID + 1):
        errors[c, laps + 1, g] += errors[c, place, g]
