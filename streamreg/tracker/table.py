"""The arrays that one call returns, and the filling of them from solved windows."""

import numpy as np

from streamreg._jit import bare, entry
from streamreg._types import Array, Floats, Ints
from streamreg.estimates import Estimates
from streamreg.factor.spectrum import Solution, load_bases, solve_pack
from streamreg.packs import (
    WIDTH,
    Pack,
    cells,
    cells_as,
    get,
    load,
    multiply,
    packed,
    put,
    store,
    where,
)
from streamreg.status import Status
from streamreg.tracker.bars import allow_for_penalty, noise_colour, scale_bars
from streamreg.tracker.model import Model
from streamreg.tracker.tones import UNKNOWN, Clock, fill_phasors
from streamreg.tracker.windows import Windows
from streamreg.uncertainty import WIDENING, widened

_FILLING, _MISSING, _EMPTY = int(Status.FILLING), int(Status.MISSING), int(Status.EMPTY)
_RANK_DEFICIENT = int(Status.RANK_DEFICIENT)
_NONE = np.empty(0)
_UNSOLVED = Solution(np.empty((0, 0, 0)), np.empty((0, 0)), _NONE, _NONE)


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


class Table:
    def __init__(self, model: Model, index: Ints, channels: int, began: int) -> None:
        self._model, self._began, self._channels = model, began, channels
        self.index, self.time = index, index / model.tones.sample_rate
        size, bars = len(index) * channels, model.error_bars
        tones, horizons = size * len(model.tones.frequencies), size * model.horizons
        self._arrays: tuple[Array, ...] = (
            np.empty(tones, complex),
            np.empty(horizons, model.dtype),
            np.empty(size),
            np.empty(size),
            np.empty(size, np.int64),
            np.empty(size) if model.real else _NONE,
            np.empty(tones) if bars else _NONE,
            np.empty(horizons) if bars else _NONE,
        )

    def write(
        self, rows: Ints, channels: Ints, ends: Ints, windows: Windows, solution: Solution | None,
        penalty: Floats, status: Ints, estimated: bool, recent_error: Floats,
    ) -> None:  # fmt: skip
        """Fill in `rows`, skipping those that are negative. `estimated` is whether λ was.

        Without a `solution`, the plain one is worked out on the way, which saves a pass.
        """
        model, (spectrum, readout, period, turn, level, correlation, counts) = self._model, windows
        both = readout + _NO_OWN[model.real] if len(turn) else _NO_SHARED[model.real] + readout
        _write(
            rows, channels, ends, self._channels, self._began, model.window, model.tones.clock,
            model.reach, WIDENING[model.real], spectrum.singular, spectrum.projection,
            spectrum.power, *both, period, turn, level, correlation, counts,
            *solution or _UNSOLVED, penalty, status, estimated, recent_error, *self._arrays,
        )  # fmt: skip

    def estimates(self, one_channel: bool, one_horizon: bool) -> Estimates:
        model, rows = self._model, len(self.index)
        amplitudes, prediction, penalty, noise, status, intercept, spread, margin = self._arrays
        arrays = {"penalty": penalty, "noise_variance": noise, "status": status}
        forecasts, tones = {"prediction": prediction}, {"amplitudes": amplitudes}
        if model.real:
            arrays["intercept"] = intercept
        if model.error_bars:
            tones["amplitude_std"], forecasts["prediction_std"] = spread, margin
        shape = (rows,) if one_channel else (rows, self._channels)
        if one_horizon:
            arrays |= forecasts
        if not one_channel:
            arrays = {name: array.reshape(shape) for name, array in arrays.items()}
        for name, array in () if one_horizon else forecasts.items():
            arrays[name] = array.reshape(*shape, model.horizons)
        for name, array in tones.items():
            arrays[name] = array.reshape(*shape, len(model.tones.frequencies))
        arrays["index"], arrays["time"] = self.index, self.time
        return Estimates.of(arrays)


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
    wanted, in_order = False, rows[row] >= 0
    for lane in range(WIDTH):
        place = rows[row] * all_channels + channels[slot] if lane < width else -1
        plan[0, lane], plan[1, lane] = max(place, -1), ends[row]
        wanted, in_order = wanted | (place >= 0), in_order & (place == plan[0, 0] + lane)
        if lane + 1 < width:
            slot, row = (slot, row + 1) if row + 1 < len(rows) else (slot + 1, 0)
    plan[0, WIDTH] = in_order
    return wanted


@entry
def _write(
    rows: Ints, channels: Ints, ends: Ints, all_channels: int, began: int, window: int,
    clock: Clock, reach: Floats, widening: Floats,
    singular: Floats, projection: Floats, power: Floats,
    right: Floats, forecasts: Array, spreads: Floats,
    own_right: Array, own_forecasts: Array, own_spreads: Floats,
    period: int, turn: Array, level: Floats, correlation: Floats, counts: Floats,
    shrunk: Floats, inverse: Floats, noises: Floats, freedoms: Floats,
    penalty: Floats, status: Ints, estimated: bool, recent: Floats,
    to_amplitudes: Array, to_prediction: Array, to_penalty: Floats, to_noise: Floats,
    to_status: Ints, to_intercept: Floats, to_amplitude_std: Floats, to_prediction_std: Floats,
) -> None:  # fmt: skip
    (planes, n, lanes), tones, dtype = projection.shape, len(clock[0]), to_prediction.dtype
    real, horizons, outputs = planes == 1, len(to_prediction) // len(to_status), len(reach) + 1
    loaded, solved, ahead = cells(planes * n), cells(n, dtype), cells(outputs, dtype)
    vectors, amplitudes = cells_as(loaded, dtype), cells_as(solved, turn.dtype)
    phasors, known = cells(tones, turn.dtype), cells(3 * tones, turn.dtype)
    sigmas, variances, bars, spare = cells(n), cells(n), cells(tones + outputs), cells(1)
    plan, flags = np.empty((3, WIDTH + 1), np.int64), np.empty((1, WIDTH), np.int64)
    places, origins, high, count = plan[0], plan[1, :WIDTH], UNKNOWN, packed(0.0)
    for run in range(0, lanes, period):
        for first in range(run, run + period, WIDTH):
            at, pack = (first, min(run + period - first, WIDTH)), (first - run) // WIDTH
            if len(singular) > 1 or first == 0:
                count = load_bases(singular, counts, at, lanes // len(singular), sigmas, spare)
            if not _locate(first, at[1], rows, channels, ends, all_channels, plan):
                continue
            lam = load(penalty, at)
            if len(shrunk):
                noise, freedom = load(noises, at), load(freedoms, at)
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
                bits = where(count > 0, bits, 0) + _shortcomings(
                    sigmas, count, get(spare, 0), window
                )
            _scatter_pack(bits, flags, places, to_status)
            _scatter_pack(lam, spare, places, to_penalty)
            _scatter_pack(noise, spare, places, to_noise)
