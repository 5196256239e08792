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
        tones, horizons = (*shape, len(model.tones)), (*shape, model.horizons)
        self._arrays: dict[str, Array] = {
            "amplitudes": np.empty(tones, complex),
            "prediction": np.empty(horizons, float if model.real else complex),
            "penalty": np.empty(shape),
            "noise_variance": np.empty(shape),
            "status": np.empty(shape, np.int64),
        }
        if model.real:
            self._arrays["intercept"] = np.empty(shape)
        if model.error_bars:
            self._arrays |= {"amplitude_std": np.empty(tones), "prediction_std": np.empty(horizons)}

    def write(
        self, row: int, channels: Ints, windows: Windows, solution: Solution,
        penalty: Floats, status: Ints, bars: Floats | None,
    ) -> None:  # fmt: skip
        """Fill in consecutive rows, from `row` on."""
        model, tones, count = self._model, len(self._model.tones), len(windows.origins)
        rows = slice(row, row + count)
        values = multiply(windows.readout.values, solution.shrunk.reshape(-1, len(penalty)))
        singular = windows.spectrum.singular
        _qualify(
            self.index[rows], self._began, model.window, singular, windows.counts, values, status
        )
        ticks, remainder, _ = model.tones.clock
        out = self._arrays["amplitudes"][rows]
        _amplitudes(values, windows.origins, ticks, remainder, windows.turns, channels, out)

        lanes: dict[str, Array] = {
            "penalty": penalty,
            "noise_variance": solution.noise_variance,
            "status": status,
        }
        forecasts = values[2 * tones :].reshape(2, -1, len(penalty))[:, : model.horizons]
        if model.real:
            forecasts += windows.level
            lanes["prediction"], lanes["intercept"] = forecasts[0].T, forecasts[1, 0]
        else:
            lanes["prediction"] = joined = np.empty((len(penalty), model.horizons), complex)
            joined.real, joined.imag = forecasts[0].T, forecasts[1].T
        if bars is not None:
            lanes["amplitude_std"] = bars[:tones].T
            lanes["prediction_std"] = bars[tones : tones + model.horizons].T
        where = slice(None) if len(channels) == out.shape[1] else channels
        for name, array in lanes.items():
            self._arrays[name][rows, where] = array.reshape(count, len(channels), *array.shape[1:])

    def estimates(self, one_channel: bool, one_horizon: bool) -> Estimates:
        arrays = {}
        for name, array in self._arrays.items():
            if one_horizon and name.startswith("prediction"):
                array = array[..., 0]
            arrays[name] = array[:, 0] if one_channel else array
        return Estimates(index=self.index, time=self.time, **arrays)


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
def _qualify(
    index: Ints,
    began: int,
    window: int,
    singular: Floats,
    counts: Ints,
    values: Floats,
    status: Ints,
) -> None:
    """Add what each window lacks to its status, and blank the values of an empty one."""
    channels = len(status) // len(index)
    if len(counts) == 1 and counts[0] == window and singular[0, -1] > 0:
        return
    for row in range(len(index)):
        basis, seen = row if len(counts) > 1 else 0, index[row] - began + 1
        flags = _FILLING if seen < window else 0
        flags |= _MISSING if counts[basis] < min(seen, window) else 0
        for lane in range(row * channels, (row + 1) * channels):
            status[lane] |= flags | (_RANK_DEFICIENT if singular[basis, -1] == 0 else 0)
            if counts[basis] == 0:
                status[lane] = flags | _EMPTY
                for k in range(len(values)):
                    values[k, lane] = np.nan
