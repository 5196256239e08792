"""The tracker on moving frequencies: between refits, each channel has a stream at fixed ones."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker.frequencies import fewest_samples, with_harmonics
from streamreg.tracker.frequencies.identity import find, follow
from streamreg.tracker.frequencies.refine import Window
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.stream import Stream, multiples

_REFITS_PER_WINDOW = 8
_SPARSEST = 8  # uneven samples more than this many windows old are left out of a refit
_SILENCING = 1e200  # a penalty that leaves nothing of a tone
_PER_TONE = {"amplitudes": 0, "amplitude_std": np.nan}


@dataclass(frozen=True)
class Plan:
    model: Callable[[Floats], Model]
    """The model for some frequencies."""
    initial: Floats
    """The frequencies to follow, or a NaN for each tone that may be found."""
    harmonics: int
    penalty: float | str
    hop: int
    noise_variance: float | None
    folds: int


class Rows:
    """What one call returns, with axes for channels and horizons."""

    def __init__(self, estimates: Estimates) -> None:
        self._estimates = estimates

    def estimates(self, one_channel: bool, one_horizon: bool) -> Estimates:
        arrays = self._estimates.arrays()
        for name, array in arrays.items():
            array = array[..., 0] if one_horizon and name.startswith("prediction") else array
            arrays[name] = array[:, 0] if one_channel and array.ndim > 1 else array
        return Estimates(**arrays)


class MovingStream:
    def __init__(self, plan: Plan, channels: int, began: int, timed: bool) -> None:
        self._plan = plan
        self.began = began
        self.missing = 0
        # A stream needs a tone, so a channel without any gets this model's, silenced.
        self.model = plan.model(np.zeros(1))
        window = self.model.window
        dtype = np.dtype(float if self.model.real else complex)
        self.history = History(channels, dtype, window, began, timed)
        self._stride = plan.hop * max(window // _REFITS_PER_WINDOW // plan.hop, 1)
        self._known = np.tile(plan.initial, (channels, 1))
        self._ages = np.where(np.isnan(self._known), 0, 1)
        self._streams: list[Stream] = []

    def advance(self, block: Array, times: Floats | None) -> Rows:
        """Take in samples of shape (time, channels), and estimate at every hop among them."""
        start = self.history.stop
        refits = multiples(self._stride, start, start + len(block)) - start
        parts: list[Estimates] = []
        for first, stop in pairwise([0, *refits.tolist(), len(block)]):
            piece = block[first:stop]
            stamps = None if times is None else times[first:stop]
            # The sample that a refit falls on is the first to use its frequencies.
            if len(parts):
                self._refit(piece[0], None if stamps is None else stamps[0])
            if not self._streams or self._streams[0].history.stop != self.history.stop:
                self._streams = [self._new_stream(c) for c in range(len(self._known))]
            parts.append(self._estimate(piece, stamps))
            if len(piece):
                self.missing += self.history.append(piece, stamps)
        return Rows(Estimates.concatenate(parts))

    def _refit(self, newest: Array, time: float | None) -> None:
        samples, times = self.history.recent()
        samples = np.vstack([samples.T[1:], newest])
        if time is None:
            times = np.arange(float(len(samples)))
            unit = 1 / self.model.tones.sample_rate
        else:
            times = np.append(times[1:], time) - time
            steps = np.diff(times[max(len(times) - 1 - self.history.stop + self.began, 0) :])
            unit = float(np.median(steps[steps > 0])) if steps.any() else 1.0
            times /= unit
        usable = checks.present(samples) & (times > times[-1] - _SPARSEST * len(times))[:, None]
        finding = np.isnan(self._plan.initial).all()
        for c, rows in enumerate(usable.T):
            if rows.sum() < fewest_samples(0 if finding else self._frequencies(c).size):
                self._ages[c] = 0 if finding else 1
                continue
            window = Window(samples[rows, c], times[rows], self._plan.harmonics)
            if finding:
                known, self._ages[c] = find(window, self._known[c] * unit, self._ages[c])
            else:
                filled = min((self.history.stop + 1 - self.began) / self.model.window, 1)
                known = follow(window, self._known[c] * unit, filled)
            self._known[c] = np.where(known == self._known[c] * unit, self._known[c], known / unit)
        self._streams = []

    def _frequencies(self, channel: int) -> Floats:
        known = np.where(self._ages[channel] > 0, self._known[channel], np.nan)
        return with_harmonics(known, self._plan.harmonics)

    def _slots(self, channel: int) -> Ints:
        return np.flatnonzero(self._ages[channel].repeat(self._plan.harmonics))

    def _new_stream(self, channel: int) -> Stream:
        plan = self._plan
        history = self.history
        slots = self._slots(channel)
        model = plan.model(self._frequencies(channel)[slots]) if len(slots) else self.model
        penalty = plan.penalty if len(slots) else _SILENCING
        stream = Stream(
            model, penalty, plan.hop, 1, self.began, history.timed, plan.noise_variance, plan.folds
        )
        samples, times = history.recent()
        stream.history.restart(history.stop - history.reach)
        stream.history.append(samples[channel, :, None], times if history.timed else None)
        return stream

    def _estimate(self, piece: Array, stamps: Floats | None) -> Estimates:
        tables = []
        for c, stream in enumerate(self._streams):
            arrays = stream.advance(piece[:, c, None], stamps).estimates(False, False).arrays()
            frequencies = self._frequencies(c)
            slots = self._slots(c)
            shape = (len(arrays["index"]), 1, len(frequencies))
            arrays["frequencies"] = np.broadcast_to(frequencies, shape)
            for name in _PER_TONE.keys() & arrays.keys():
                spread = np.full(shape, _PER_TONE[name], arrays[name].dtype)
                spread[..., slots] = arrays[name][..., : len(slots)]
                arrays[name] = spread
            status = arrays["status"]
            arrays["amplitudes"][status & Status.EMPTY > 0] = np.nan
            if not len(slots):
                arrays["penalty"][:] = np.inf
                status[:] = status & ~int(Status.RANK_DEFICIENT) | Status.UNPREDICTABLE
            tables.append(arrays)
        joined = {
            name: np.concatenate([table[name] for table in tables], axis=1)
            for name, array in tables[0].items()
            if array.ndim > 1
        }
        return Estimates(index=tables[0]["index"], time=tables[0]["time"], **joined)

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "history": self.history.get_state(),
            "known": self._known,
            "ages": self._ages,
            "streams": [stream.get_state() for stream in self._streams],
        }

    def set_state(self, state: State) -> None:
        self.missing = state["missing"]
        self._known = state["known"]
        self._ages = state["ages"]
        self.history.set_state(state["history"])
        self._streams = [self._new_stream(c) for c in range(len(state["streams"]))]
        for stream, saved in zip(self._streams, state["streams"], strict=True):
            stream.set_state(saved)
