"""The forecaster at work on a stream whose kind is known: run the models, and combine them."""

import numpy as np

from streamreg import _checks
from streamreg._types import Array, Ints, State
from streamreg.forecast.bank import recipes
from streamreg.forecast.combination import NO_LEADER, Record, combine, new_record
from streamreg.forecast.experts import Expert
from streamreg.forecast.means import mean_windows, running_means
from streamreg.status import Status

_PIECE = 2**14  # samples × channels × horizons worked on at a time
_FILLING, _MISSING, _EMPTY = int(Status.FILLING), int(Status.MISSING), int(Status.EMPTY)
_UNPREDICTABLE = int(Status.UNPREDICTABLE)


class ForecastStream:
    """Works in complex numbers throughout; a real stream's forecasts are their real parts."""

    def __init__(self, window: int, horizons: Ints, channels: int, real: bool, began: int) -> None:
        self.window, self.real, self.channels = window, real, channels
        self.began = self.stop = began
        self.missing = 0
        self._horizons, self._means = horizons, mean_windows(window)
        self._experts = [Expert(r, horizons, channels, real) for r in recipes(window, real)]
        self._windows = np.array([*self._means, *(expert.window for expert in self._experts)])
        farthest = max(int(horizons.max()), 0)
        memory = max(min(window, 512), 128, min(4 * farthest, 4096))
        self.reach = 3 * window + 2 * memory + 2 * farthest + 64
        """After this many missing samples, nothing is left of those before."""
        self._record = new_record(channels, horizons, len(self._windows), memory)
        self._tail = np.full((channels, window), np.nan, complex)

    def advance(self, block: Array) -> dict[str, Array]:
        """Take in samples (time, channels), and return a row of each array for each of them."""
        size = max(_PIECE // (self.channels * len(self._horizons)), 64)
        if len(block) <= size:
            return self._piece(block)
        parts = [self._piece(block[at : at + size]) for at in range(0, len(block), size)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _piece(self, block: Array) -> dict[str, Array]:
        count, start, means = len(block), self.stop, len(self._means)
        if not _checks.all_present(block):
            present = _checks.present(block)
            self.missing += int(present.size - present.sum())
            block = np.where(present, block, np.nan)
        samples = np.empty((self.channels, self.window + count), complex)
        samples[:, : self.window], samples[:, self.window :] = self._tail, block.T
        shape = (len(self._windows), count, self.channels, len(self._horizons))
        forecasts, own = np.empty(shape, complex), np.empty(shape)
        counts = np.empty((count, self.channels), np.int64)
        running_means(
            samples, start - self.window, self._means, self._horizons, forecasts, own, counts
        )
        for k, expert in enumerate(self._experts if count else (), means):
            expert.run(samples, start, start - self.began, forecasts[k], own[k])
        result = combine(
            self._record, forecasts, own, samples, start, self._horizons, means - 1, self.real
        )
        self._tail, self.stop = samples[:, count:], start + count

        index = np.arange(start, self.stop)
        seen = np.minimum(index - self.began + 1, self.window)[:, None]
        empty, leader = counts == 0, result.leader[..., self._horizons.argmax()]
        status = (seen < self.window) * _FILLING | (counts < seen) * _MISSING | empty * _EMPTY
        status |= (result.leader == NO_LEADER).all(axis=2) * _UNPREDICTABLE
        result.prediction[empty] = result.prediction_std[empty] = np.nan
        return {
            "index": index,
            "status": status,
            "prediction": result.prediction.real.copy() if self.real else result.prediction,
            "prediction_std": result.prediction_std,
            "window": np.where(leader >= 0, self._windows[leader], self.window),
            "running_error": result.running_error,
            "hold_error": result.hold_error,
        }

    def get_state(self) -> State:
        return {
            "stop": self.stop,
            "missing": self.missing,
            "tail": self._tail,
            "record": self._record,
            "experts": [expert.get_state() for expert in self._experts],
        }

    def set_state(self, state: State) -> None:
        self.stop, self.missing, self._tail = state["stop"], state["missing"], state["tail"]
        self._record = Record(*state["record"])
        for expert, saved in zip(self._experts, state["experts"], strict=True):
            expert.set_state(saved)
