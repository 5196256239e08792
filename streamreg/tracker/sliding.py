"""Sums over a sliding window at O(tones) a sample: `A^H y`, `‖y‖²` and the lag-1 product.

Sliding subtracts, so the sums are taken afresh from the window every lap, and as soon as most of
their energy has left. The peak energy that they have held since then bounds their error.

The residual's energy is a difference of these sums, and would cancel where there is little noise
or a large offset. There, the fit at the lap's start is taken out of the samples first.
"""

import numpy as np

from streamreg._simd import (
    LANES,
    WIDTH,
    get,
    load,
    running_peak,
    running_total,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, lean_kernel
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker.basis import Basis
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.residuals import correlate, moments, subtract_fit

# The output's rows after the planes of each tone's sum. The first three are complex.
FIRST = 0
LAST = 2
LAG = 4
ENERGY = 6
PEAK = 7
EXTRA = 8

_NEVER = -(2**62)
_END, _AGE, _REFERRED = range(3)
_SHORTEST_LAP = 1024
_QUIET = 1e-4  # a fit that leaves less of the energy than this is taken out


class SlidingSums:
    def __init__(self, model: Model, basis: Basis, channels: int) -> None:
        lap = max(model.window, _SHORTEST_LAP)
        turns = model.tones.at(np.arange(lap + model.window + WIDTH))
        turns = np.vstack([turns, np.ones((int(model.real), turns.shape[1]))])
        # What a sample is multiplied by at a window's start, at its end, and just before it.
        start = np.append(basis.centre, np.ones(int(model.real))).conj()
        phases = start * np.array([turns[:, 0], turns[:, model.window - 1].conj(), turns[:, 1]])
        self.tones = len(start)
        self._place = np.full((channels, 3), _NEVER)
        # For each channel: the tones' sums, the lag product, the energy and its peak; then the fit.
        self._sums = np.zeros((channels, 2, self.tones + 2), complex)
        self._fixed = (
            model.window, turns, phases, basis.left, basis.to_tones, basis.growth,
            self._place, self._sums, np.empty((4 * self.tones + EXTRA, WIDTH)),
            np.empty((2, 3 * WIDTH), model.dtype), np.empty(sum(basis.left.shape), model.dtype),
        )  # fmt: skip

    def over(self, history: History, channels: Ints, ends: Ints, out: Floats, fits: Floats) -> bool:
        """Fill in lanes with the sums for windows that end at `ends`. Rows go on for a pack more.

        Returns whether any fit was taken out; if so, `fits` has the planes of their amplitudes.
        """
        samples = history.samples, history.offset, history.oldest
        return _slide(*self._fixed, *samples, channels, ends, out, fits)

    def restart(self, channels: Ints) -> None:
        self._place[channels, _END] = _NEVER

    def get_state(self) -> State:
        return {"place": self._place, "sums": self._sums}

    def set_state(self, state: State) -> None:
        self._place[:] = state["place"]
        self._sums[:] = state["sums"]


@bare
def project(window: Array, left: Array, real: bool, b: Array, spare: Array) -> complex:
    """`b = U^H (y − level)`, leaving the residual in `spare`. Returns the level."""
    # Measured from one of its own samples, a constant window is exactly zero.
    level = window[0] * real
    subtract_fit(window, level, b[:0], left, 0, spare)
    correlate(spare[: len(window)], left, b)
    subtract_fit(window, level, b, left, 0, spare)
    return level


@bare
def _afresh(
    window: Array, turns: Array, phases: Array, left: Array, to_tones: Array, growth: Floats,
    sums: Array, fit: Array, room: Array,
) -> bool:  # fmt: skip
    """Start a lap on this window. Returns whether a fit was taken out."""
    tones = len(turns)
    real = window.itemsize == 8
    b = room[: len(left)]
    spare = room[len(left) :]
    level = project(window, left, real, b, spare)
    rest = moments(spare, len(window))[0]
    whole = rest + len(window) * abs2(level)
    for value in b:
        whole += abs2(value)
    quiet = rest < _QUIET * whole
    for k in range(tones):
        fit[k] = level if real and k == tones - 1 else 0
        for j in range(len(b) if quiet else 0):
            # Amplitudes far larger than the samples would bring rounding errors to match.
            if abs2(b[j]) * growth[j] < 1e4 * whole:
                fit[k] += to_tones[k, j] * b[j] * phases[0, k].conjugate()
    subtract_fit(window, 0.0, fit[: tones * quiet], turns, 0, spare)
    correlate(spare[: len(window)], turns, sums)
    for k in range(tones):
        sums[k] *= phases[0, k]
    energy, sums[tones] = moments(spare, len(window))
    sums[tones + 1] = complex(energy, energy)
    return quiet


@bare
def _store_planes(out: Floats, row: int, column: int, value: Array) -> None:
    store(out, row, column, value.real)
    store(out, row + 1, column, value.imag)


@bare
def _advance(
    leaving: Array, entering: Array, steps: int, age: int, turns: Array, phases: Array,
    sums: Array, out: Floats, column: int,
) -> None:  # fmt: skip
    """Slide up to a pack of steps. `leaving` ends one sample late; `entering` starts one early."""
    # Lanes that do not move add nothing, so the last lane has the totals.
    tones = len(turns)
    last = WIDTH - 1
    moves = (get(LANES) + age > 0) & (get(LANES) < steps)
    old = load(leaving, 0)
    first = load(leaving, 1)
    before = load(entering, 0)
    new = load(entering, 1)
    lagged = where(moves, new * before.conjugate() - first * old.conjugate(), 0.0)
    lagged = sums[tones] + running_total(lagged)
    _store_planes(out, 2 * tones + FIRST, column, first)
    _store_planes(out, 2 * tones + LAST, column, new)
    _store_planes(out, 2 * tones + LAG, column, lagged)
    old = where(moves, old, 0.0)
    new = where(moves, new, 0.0)
    energy = sums[tones + 1].real + running_total(abs2(new) - abs2(old))
    peak = max(running_peak(energy), sums[tones + 1].imag)
    store(out, 2 * tones + ENERGY, column, energy)
    store(out, 2 * tones + PEAK, column, peak)
    sums[tones] = lagged[last]
    sums[tones + 1] = complex(energy[last], peak[last])
    for k in range(tones):
        # The totals are kept in the phase of the lap's first window, and turned to each one's own.
        turn = load(turns, k, age)
        change = (new * phases[1, k] - old * phases[2, k]) * turn.conjugate()
        totals = sums[k] + running_total(change)
        sums[k] = totals[last]
        _store_planes(out, 2 * k, column, totals * turn)


@bare
def _pick(source: Floats, lane: int, out: Floats, column: int) -> None:
    for row in range(len(out)):
        out[row, column] = source[row, lane]


@lean_kernel
def _slide(
    window: int, turns: Array, phases: Array, left: Array, to_tones: Array, growth: Floats,
    place: Ints, all_sums: Array, spare: Floats, edges: Array, room: Array,
    samples: Array, offset: int, oldest: int, channels: Ints, ends: Ints, out: Floats, fits: Floats,
) -> bool:  # fmt: skip
    tones = len(turns)
    lap = turns.shape[1] - window - WIDTH
    work = spare[: len(out)]
    fitted = spare[len(out) :]
    dense = ends[-1] - ends[0] < len(ends)
    any_referred = False
    for slot in range(len(channels)):
        c = channels[slot]
        row = 0
        end = place[c, _END] + 1
        age = place[c, _AGE]
        referred = place[c, _REFERRED]
        # Between calls the sums may have fallen behind the samples that are kept.
        if not 0 <= ends[0] - end < window // 2 + 1 or end - window < oldest:
            end = ends[0]
            age = lap
        signal = samples[c]
        sums = all_sums[c, 0]
        fit = all_sums[c, 1, :tones]
        while row < len(ends):
            if age >= lap or not sums[tones + 1].real >= 1e-2 * sums[tones + 1].imag:
                end = ends[row]
                age = 0
                whole = signal[end + 1 - offset - window : end + 1 - offset]
                referred = _afresh(whole, turns, phases, left, to_tones, growth, sums, fit, room)
            if referred and not any_referred:
                any_referred = True
                fits.fill(0.0)
            column = slot * len(ends) + row
            row, end, age = _run(
                signal, offset, ends, row, end, age, lap, window, dense, turns, phases, sums,
                fit[: tones * referred], edges, work, fitted, out, fits, column,
            )  # fmt: skip
        place[c, _END] = end - 1
        place[c, _AGE] = age
        place[c, _REFERRED] = referred
    return any_referred


@bare
def _run(
    signal: Array, offset: int, ends: Ints, row: int, end: int, age: int, lap: int, window: int,
    dense: bool, turns: Array, phases: Array, sums: Array, fit: Array, edges: Array,
    work: Floats, fitted: Floats, out: Floats, fits: Floats, column: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Slide until the rows are done, or the sums must be taken afresh."""
    energies = len(turns) + 1
    while row < len(ends) and age < lap and sums[energies].real >= 1e-2 * sums[energies].imag:
        steps = min(WIDTH, ends[-1] + 1 - end, lap - age)
        at = end - offset
        leaving = signal[at - window :]
        entering = signal[at - 1 :]
        direct = dense and end == ends[row]
        if len(fit):
            for side in range(2):
                samples = (entering if side else leaving)[: steps + 1]
                start = age - 1 + side * (window - 1)
                # Before a lap's first window there is no fit, and no sample is needed.
                skip = int(start < 0)
                subtract_fit(samples[skip:], 0.0, fit, turns, start + skip, edges[side, skip:])
            leaving = edges[0]
            entering = edges[1]
            for k in range(len(fit)):
                _store_planes(fitted, 2 * k, 0, fit[k] * phases[0, k] * load(turns, k, age))
        _advance(
            leaving, entering, steps, age, turns, phases, sums,
            out if direct else work, column if direct else 0,
        )  # fmt: skip
        if direct:
            for k in range(2 * len(fit)):
                store(fits, k, (column, steps), get(fitted, k))
            row = row + steps
            column = column + steps
        while not direct and row < len(ends) and ends[row] < end + steps:
            _pick(work, ends[row] - end, out, column)
            _pick(fitted, ends[row] - end, fits[: 2 * len(fit)], column)
            row = row + 1
            column = column + 1
        end = end + steps
        age = age + steps
    return row, end, age
