"""The forecaster at work on a stream whose kind is known: run the models, and combine them."""

import numpy as np

from streamreg._simd.jit import abs2, lean_kernel
from streamreg.core.checks import LARGEST_SAMPLE
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.forecast import combination
from streamreg.forecast.bank import Bank
from streamreg.forecast.combination import BLOCK, ERROR, HOLD_ERROR, LEADER, NO_LEADER, combine
from streamreg.forecast.filters import run_filters
from streamreg.forecast.means import mean_windows, new_laps, run_means

# errors kept: at most, and at most for a far horizon
_RECORD = 512
_LONGEST_RECORD = 4096
_FILLING = int(Status.FILLING)
_MISSING = int(Status.MISSING)
_EMPTY = int(Status.EMPTY)
_UNPREDICTABLE = int(Status.UNPREDICTABLE)


class ForecastStream:
    """Works in complex numbers throughout; a real stream's forecasts are their real parts."""

    def __init__(self, window: int, horizons: Ints, channels: int, real: bool, began: int) -> None:
        self.real = real
        self.channels = channels
        self.began = self.stop = self._due = began
        self.missing = 0
        self._bank = Bank(window, horizons, channels, real)
        means = mean_windows(window)
        windows = np.array([*means, *self._bank.windows])
        farthest = max(int(horizons.max()), 0)
        # A fit's time in service and the record of its errors share the second window.
        errors = min(window - self._bank.longest_stride, max(_RECORD, 4 * farthest))
        blocks = min(errors, _LONGEST_RECORD) // BLOCK - 1
        self.reach = 3 * window + 2 * farthest
        """After this many missing samples, nothing is left of those before."""
        self._history = np.full((channels, window), np.nan, complex)
        self._record = combination.new_record(channels, horizons, len(windows), blocks)
        self._state = self._history, new_laps(channels, means), *self._bank.arrays, *self._record
        shape = len(windows), len(horizons)
        spare = np.empty(shape, complex), np.empty(shape), np.empty((2, 2 * len(windows) + 2))
        self._arguments = horizons, windows, self._bank.edges, *self._state, *spare

    @property
    def errors(self) -> Floats:
        """The running error and that of holding, each as (channels, horizons)."""
        return np.array([self._record[-1][..., name] for name in (ERROR, HOLD_ERROR)])

    def run(self, samples: Array, hop: int, prediction: Array, errors: Floats, marks: Ints) -> None:
        """Take samples (time, channels), and fill in a row for each hop. All are flattened.

        `prediction` is (rows, channels, horizons). `errors` stacks three such: the std, the running
        error and that of holding. `marks` stacks status and window, each (rows, channels).
        """
        start = self.stop
        end = self.stop + len(samples) // self.channels
        while self.stop < end:
            if self.stop >= self._due:
                self._due = self._bank.refit(self._history, self.stop, self.stop - self.began)
            stop = min(self._due, end)
            self.missing += _advance(
                samples, start, self.stop, stop, self.began, hop, self.real,
                prediction, errors, marks, *self._arguments,
            )  # fmt: skip
            self.stop = stop

    def get_state(self) -> State:
        return {"stop": self.stop, "missing": self.missing, "arrays": self._state}

    def set_state(self, state: State) -> None:
        self.stop = state["stop"]
        self.missing = state["missing"]
        for array, saved in zip(self._state, state["arrays"], strict=True):
            array[...] = saved


@lean_kernel
def _advance(
    samples: Array, start: int, first: int, stop: int, began: int, hop: int, real: bool,
    prediction: Array, errors: Floats, marks: Ints,
    horizons: Ints, windows: Ints, edges: Ints,
    history: Array, laps: Floats, filters: Array, lines: Array, levels: Array,
    pending: Array, squares: Floats, weights: Floats, figures: Floats,
    forecasts: Array, own: Floats, spare: Floats,
) -> int:  # fmt: skip
    """Indices `first` to `stop` of a block that begins at `start`. Counts the missing samples."""
    (channels, window) = history.shape
    means = len(windows) - levels.shape[1]
    missing = 0
    for c in range(channels):
        for index in range(first, stop):
            sample = samples[(index - start) * channels + c]
            if not abs2(sample) <= LARGEST_SAMPLE**2:
                sample = complex(np.nan, np.nan)
                missing = missing + 1
            history[c, index % window] = sample
            count = run_means(windows[:means], laps[c], horizons, index, sample, forecasts, own)
            run_filters(
                edges, filters[c], lines[c], levels[c], horizons,
                index, sample, forecasts[means:], own[means:],
            )  # fmt: skip
            reported = (index + 1) % hop == 0
            row = (index // hop - start // hop) * channels + c
            farthest = 0
            unpredictable = True
            for slot in range(len(horizons)):
                if not count:
                    forecasts[means - 1, slot] = np.nan
                known = figures[c, slot]
                made, std = combine(
                    pending[c, slot], squares[c, slot], weights[c, slot], known,
                    forecasts[:, slot], own[:, slot], means - 1, real,
                    history[c], index, horizons[slot], spare,
                )  # fmt: skip
                farthest = slot if horizons[slot] > horizons[farthest] else farthest
                unpredictable &= known[LEADER] == NO_LEADER
                if reported:
                    at = row * len(horizons) + slot
                    size = len(prediction)
                    prediction[at] = made
                    errors[at] = std if count else np.nan
                    errors[size + at] = known[ERROR]
                    errors[2 * size + at] = known[HOLD_ERROR]
            if reported:
                seen = min(index - began + 1, window)
                leader = int(figures[c, farthest, LEADER])
                status = (seen < window) * _FILLING | (count < seen) * _MISSING
                marks[row] = status | (count == 0) * _EMPTY | unpredictable * _UNPREDICTABLE
                marks[len(marks) // 2 + row] = windows[leader] if leader >= 0 else window
    return missing
