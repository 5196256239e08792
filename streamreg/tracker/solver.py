"""From factored windows and their λ to the rows of a table."""

import numpy as np

from streamreg._simd import (
    WIDTH,
    Pack,
    get,
    lasting_cells,
    load,
    multiply,
    packed,
    put,
    recast,
    store,
    where,
)
from streamreg._simd.jit import bare, lean_kernel
from streamreg.core.error_bars import WIDENING, widened
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.spectrum import Solution, load_bases, solve_pack
from streamreg.tracker.bars import allow_for_penalty, noise_colour, scale_bars
from streamreg.tracker.model import Model
from streamreg.tracker.table import Table
from streamreg.tracker.tones import UNKNOWN, Clock, fill_phasors
from streamreg.tracker.windows import Windows

_FILLING = int(Status.FILLING)
_MISSING = int(Status.MISSING)
_EMPTY = int(Status.EMPTY)
_RANK_DEFICIENT = int(Status.RANK_DEFICIENT)
_UNSOLVED = Solution(np.empty((0, 0, 0)), np.empty((0, 0)), np.empty(0), np.empty(0))


def _no_readout(ndim: int, *dtypes: type) -> tuple[Array, ...]:
    return tuple(np.empty((0,) * ndim, dtype) for dtype in dtypes)


# By whether the data are real. One kernel takes both kinds of readout, so as to compile once.
_NO_SHARED = {
    True: _no_readout(3, float, float, float),
    False: _no_readout(3, float, complex, float),
}
_NO_OWN = {
    True: _no_readout(4, float, float, float),
    False: _no_readout(4, complex, complex, float),
}


class Writer:
    def __init__(self, model: Model, channels: int, began: int, estimated: bool) -> None:
        """`estimated` is whether λ comes from the data."""
        n = model.columns
        tones = len(model.tones)
        dtype = model.dtype
        outputs = len(model.reach) + 1
        loaded = lasting_cells(n * (1 if model.real else 2))
        solved = lasting_cells(n, dtype)
        self._fixed = (
            channels, began, model.window, estimated, model.tones.clock, model.reach,
            WIDENING[model.real], loaded, recast(loaded, dtype), solved, recast(solved, complex),
            lasting_cells(outputs, dtype), lasting_cells(4 * tones, complex),
            lasting_cells(2 * n + 1 + tones + outputs), np.empty((2, WIDTH + 1), np.int64),
            np.empty((1, WIDTH), np.int64),
        )  # fmt: skip
        self._no_shared = _NO_SHARED[model.real]
        self._no_own = _NO_OWN[model.real]

    def write(
        self, table: Table, rows: Ints, channels: Ints, ends: Ints, windows: Windows,
        solution: Solution | None, penalty: Floats, status: Ints, recent_error: Floats,
    ) -> None:  # fmt: skip
        """Fill in `rows`, skipping those that are negative.

        Without a `solution`, the plain one is worked out on the way, which saves a pass.
        """
        (singular, _, projection, power), readout, period, turn, level, correlation, counts = (
            windows
        )
        both = readout + self._no_own if len(turn) else self._no_shared + readout
        _write(
            *self._fixed, rows, channels, ends, singular, projection, power, *both, period, turn,
            level, correlation, counts, *solution or _UNSOLVED, penalty, status, recent_error,
            *table.arrays,
        )  # fmt: skip


@bare
def _scatter(source: Array, first: int, count: int, places: Ints, out: Array) -> None:
    """Copy `count` rows of `source`, lane by lane, to the outputs that `places` names.

    A last entry of `places` says whether they follow one another.
    """
    if count == 1 and places[WIDTH]:
        store(out, places[0], load(source, first, 0))
        return
    for lane in range(WIDTH):
        place = places[lane] * count
        for k in range(count if place >= 0 else 0):
            out[np.uint64(place + k)] = source[np.uint64(first + k), lane]


@bare
def _scatter_pack(value: Pack, spare: Array, places: Ints, out: Array) -> None:
    store(spare, 0, 0, value)
    _scatter(spare, 0, 1, places, out)


@bare
def _apply(shared: Array, own: Array, pack: int, vectors: Array, out: Array) -> None:
    if len(own):
        multiply(own[pack], vectors, out)
    else:
        multiply(shared[0], vectors, out)


@bare
def _shortcomings(sigmas: Floats, count: Pack, seen: Pack, window: int) -> Pack:
    """The status bits for what each window lacks."""
    deficient = (get(sigmas, len(sigmas) - 1) == 0) & (count > 0)
    flags = where(seen < window, _FILLING, 0) + where(count < seen, _MISSING, 0)
    return flags + where(deficient, _RANK_DEFICIENT, 0) + where(count == 0, _EMPTY, 0)


@bare
def _locate(
    first: int, width: int, rows: Ints, channels: Ints, ends: Ints, all_channels: int, plan: Ints
) -> bool:
    """Put each lane's place in the outputs, and its window's end, in `plan`. Is any wanted?"""
    slot, row = divmod(first, len(rows))
    wanted = False
    in_order = rows[row] >= 0
    for lane in range(WIDTH):
        place = rows[row] * all_channels + channels[slot] if lane < width else -1
        plan[0, lane] = max(place, -1)
        plan[1, lane] = ends[row]
        wanted = wanted | (place >= 0)
        in_order = in_order & (place == plan[0, 0] + lane)
        if lane + 1 < width:
            slot, row = (slot, row + 1) if row + 1 < len(rows) else (slot + 1, 0)
    plan[0, WIDTH] = in_order
    return wanted


@lean_kernel
def _write(
    all_channels: int, began: int, window: int, estimated: bool, clock: Clock, reach: Floats,
    widening: Floats, loaded: Floats, vectors: Array, solved: Array, amplitudes: Array,
    ahead: Array, complex_cells: Array, real_cells: Floats, plan: Ints, flags: Ints,
    rows: Ints, channels: Ints, ends: Ints, singular: Floats, projection: Floats, power: Floats,
    right: Floats, forecasts: Array, spreads: Floats,
    own_right: Array, own_forecasts: Array, own_spreads: Floats,
    period: int, turn: Array, level: Floats, correlation: Floats, counts: Floats,
    shrunk: Floats, inverse: Floats, noises: Floats, freedoms: Floats,
    penalty: Floats, status: Ints, recent: Floats,
    to_amplitudes: Array, to_prediction: Array, to_penalty: Floats, to_noise: Floats,
    to_status: Ints, to_intercept: Floats, to_amplitude_std: Floats, to_prediction_std: Floats,
) -> None:  # fmt: skip
    """`vectors` are the cells of `loaded` recast, and `amplitudes` are those of `solved`."""
    (planes, n, lanes) = projection.shape
    tones = len(amplitudes)
    real = planes == 1
    horizons = len(to_prediction) // len(to_status)
    outputs = len(ahead)
    phasors = complex_cells[:tones]
    known = complex_cells[tones:]
    sigmas = real_cells[:n]
    variances = real_cells[n : 2 * n]
    bars = real_cells[2 * n : -1]
    spare = real_cells[-1:]
    places = plan[0]
    origins = plan[1, :WIDTH]
    high = UNKNOWN
    count = packed(0.0)
    for run in range(0, lanes, period):
        for first in range(run, run + period, WIDTH):
            at = (first, min(run + period - first, WIDTH))
            pack = (first - run) // WIDTH
            if len(singular) > 1 or first == 0:
                count = load_bases(singular, counts, at, lanes // len(singular), sigmas, spare)
            if not _locate(first, at[1], rows, channels, ends, all_channels, plan):
                continue
            lam = load(penalty, at)
            if len(shrunk):
                noise = load(noises, at)
                freedom = load(freedoms, at)
                for k in range(n):
                    put(variances, k, load(inverse, k, at))
                    for plane in range(planes):
                        put(loaded, k * planes + plane, load(shrunk, plane, k, at))
            else:
                samples = max(count - int(real), 0.0)
                noise, freedom = solve_pack(
                    sigmas, samples, projection, power, at, lam, loaded, variances
                )
            for plane in range(planes):
                put(loaded, plane, where(count > 0, get(loaded, plane), np.nan))

            _apply(right, own_right, pack, vectors, solved)
            if len(turn):
                high = fill_phasors(clock, origins, high, known, phasors)
            for k in range(tones):
                amplitude = get(amplitudes, k)
                if len(turn):
                    amplitude *= (get(phasors, k) * turn[k]).conjugate()
                store(amplitudes, k, 0, amplitude)
            _scatter(amplitudes, 0, tones, places, to_amplitudes)

            _apply(forecasts, own_forecasts, pack, vectors, ahead)
            if real:
                intercept = get(ahead, outputs - 1).real + load(level, at)
                _scatter_pack(intercept, spare, places, to_intercept)
            for h in range(horizons):
                store(ahead, h, 0, get(ahead, h) + load(level, at))
            _scatter(ahead, 0, horizons, places, to_prediction)

            bits = load(status, at)
            if len(to_amplitude_std):
                if estimated:
                    allow_for_penalty(sigmas, lam, real, variances)
                _apply(spreads, own_spreads, pack, variances, bars)
                raw = complex(load(correlation, 0, at), load(correlation, 1, at))
                rho, misfit = noise_colour(raw, sigmas, count, real, clock[2])
                variance = widened(noise, freedom, widening)
                mean = 1 / max(count, 1.0) if real else 0.0
                scale_bars(bars, variance, rho, mean, load(recent, at), clock[2], reach)
                _scatter(bars, 0, tones, places, to_amplitude_std)
                _scatter(bars, tones, horizons, places, to_prediction_std)
                bits += misfit
            if len(own_right) or singular[0, n - 1] == 0:
                for lane in range(WIDTH):
                    spare[0, lane] = min(origins[lane] - began + 1, window)
                lacks = _shortcomings(sigmas, count, get(spare, 0), window)
                bits = where(count > 0, bits, 0) + lacks
            _scatter_pack(bits, flags, places, to_status)
            _scatter_pack(lam, spare, places, to_penalty)
            _scatter_pack(noise, spare, places, to_noise)
