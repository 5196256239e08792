"""The arrays that one call returns, and the filling of them from solved windows."""

import numpy as np

from streamreg._jit import kernel
from streamreg._lanes import multiply
from streamreg._types import Array, Floats, Ints
from streamreg.estimates import Estimates
from streamreg.factor.spectrum import Solution
from streamreg.status import Status
from streamreg.tracker.model import Model
from streamreg.tracker.tones import STRIDE_BITS, phasors_at
from streamreg.tracker.windows import Windows

_FILLING, _MISSING, _EMPTY = int(Status.FILLING), int(Status.MISSING), int(Status.EMPTY)
_RANK_DEFICIENT = int(Status.RANK_DEFICIENT)


class Table:
    def __init__(self, model: Model, index: Ints, channels: int, began: int) -> None:
        self._model, self._began = model, began
        self.index, self.time = index, index / model.tones.sample_rate
        shape = (len(index), channels)
        barred = shape if model.error_bars else (0, 0)
        self._arrays = {
            "amplitudes": np.empty((*shape, len(model.tones)), complex),
            "prediction": np.empty((*shape, model.horizons), float if model.real else complex),
            "intercept": np.empty(shape if model.real else (0, 0)),
            "penalty": np.empty(shape),
            "noise_variance": np.empty(shape),
            "status": np.empty(shape, np.int64),
            "amplitude_std": np.empty((*barred, len(model.tones))),
            "prediction_std": np.empty((*barred, model.horizons)),
        }

    def write(
        self, row: int, channels: Ints, windows: Windows, solution: Solution,
        penalty: Floats, status: Ints, bars: Floats,
    ) -> None:  # fmt: skip
        """Fill in consecutive rows, from `row` on."""
        model, arrays = self._model, self._arrays
        values = multiply(windows.readout.values, solution.shrunk.reshape(-1, len(penalty)))
        rows = slice(row, row + len(windows.origins))
        _amplitudes(
            values, windows.origins, *model.tones.clock, channels, arrays["amplitudes"][rows]
        )
        forecasts = values[2 * len(model.tones) :]
        _scalars(
            *(forecasts, windows.level, penalty, solution.noise_variance, status, channels, row),
            *(windows.spectrum.singular, windows.counts, self.index, self._began, model.window),
            *arrays.values(),
            bars,
        )

    def estimates(self, one_channel: bool, one_horizon: bool) -> Estimates:
        arrays = dict(self._arrays)
        if not self._model.real:
            del arrays["intercept"]
        if not self._model.error_bars:
            del arrays["amplitude_std"], arrays["prediction_std"]
        for name, array in arrays.items():
            if one_horizon and name.startswith("prediction"):
                array = array[..., 0]
            arrays[name] = array[:, 0] if one_channel else array
        return Estimates(self.index, self.time, **arrays)


@kernel
def _amplitudes(
    values: Floats, origins: Ints, ticks: Array, remainder: Floats, table: Array,
    channels: Ints, out: Array,
) -> None:  # fmt: skip
    """Turn each row's amplitudes back from its origin to sample 0."""
    tones = len(ticks)
    anchor, first = np.empty(tones, np.complex128), 0
    while first < len(origins):
        high, stop = origins[first] >> STRIDE_BITS, first + 1
        while stop < len(origins) and origins[stop] >> STRIDE_BITS == high:
            stop += 1
        phasors_at(ticks, remainder, high << STRIDE_BITS, anchor)
        for slot in range(len(channels)):
            c = np.uint64(channels[slot])
            for row in range(np.uint64(first), np.uint64(stop)):
                low = np.uint64(origins[row] & ((1 << STRIDE_BITS) - 1))
                lane = row * np.uint64(len(channels)) + np.uint64(slot)
                for k in range(tones):
                    turn = (anchor[k] * table[low, k]).conjugate()
                    out[row, c, k] = complex(values[k, lane], values[tones + k, lane]) * turn
        first = stop


@kernel
def _scalars(
    forecasts: Floats, level: Floats, lam: Floats, noise: Floats, flags: Ints, channels: Ints,
    row: int, singular: Floats, counts: Ints, index: Ints, began: int, window: int,
    amplitudes: Array, prediction: Array, intercept: Floats, penalty: Floats,
    noise_variance: Floats, status: Ints, amplitude_std: Floats, prediction_std: Floats,
    bars: Floats,
) -> None:  # fmt: skip
    tones, horizons, second = amplitudes.shape[2], prediction.shape[2], len(forecasts) // 2
    parts = prediction.view(np.float64)
    real = parts.shape[2] == horizons
    for i in range(len(level) // len(channels)):
        basis, r = (i if len(counts) > 1 else 0), np.uint64(row + i)
        seen = index[r] - began + 1
        common = _FILLING if seen < window else 0
        common |= _MISSING if counts[basis] < min(seen, window) else 0
        common |= _RANK_DEFICIENT if singular[basis, -1] == 0 else 0
        for slot in range(len(channels)):
            c, lane = np.uint64(channels[slot]), np.uint64(i * len(channels) + slot)
            penalty[r, c], noise_variance[r, c] = lam[lane], noise[lane]
            status[r, c] = flags[lane] | common
            mean = level[lane]
            if counts[basis] == 0:
                status[r, c], mean = common & ~_RANK_DEFICIENT | _EMPTY, np.nan
                for k in range(tones):
                    amplitudes[r, c, k] = np.nan
            for h in range(horizons):
                if real:
                    parts[r, c, h] = forecasts[h, lane] + mean
                else:
                    parts[r, c, 2 * h] = forecasts[h, lane] + mean
                    parts[r, c, 2 * h + 1] = forecasts[second + h, lane]
            if real:
                intercept[r, c] = forecasts[second, lane] + mean
            if len(bars):
                for k in range(tones):
                    amplitude_std[r, c, k] = bars[k, lane]
                for h in range(horizons):
                    prediction_std[r, c, h] = bars[tones + h, lane]
