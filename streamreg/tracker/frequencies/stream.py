"""The engine on moving frequencies: between refits, each channel has one at fixed frequencies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import plain
from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.state import restore
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.selection.rules import Rule
from streamreg.tracker.colours import NoiseModel
from streamreg.tracker.format_1 import resume
from streamreg.tracker.frequencies import fewest_samples, with_harmonics
from streamreg.tracker.frequencies.following import NEIGHBOURS, follow
from streamreg.tracker.frequencies.identity import find
from streamreg.tracker.frequencies.record import Record, widen
from streamreg.tracker.frequencies.refine import Window
from streamreg.tracker.frequencies.watch import Watch
from streamreg.tracker.intake import Intake
from streamreg.tracker.method import Method
from streamreg.tracker.model import Model
from streamreg.tracker.noise.screen import Duties, highest_order
from streamreg.tracker.shaped import engine_for
from streamreg.tracker.stream import FixedEngine, multiples

_REFITS_PER_WINDOW = 8
_SPARSEST = 8  # uneven samples more than this many windows old are left out of a refit
_SILENCING = 1e200  # a penalty that leaves nothing of a tone
_SHORTEST_SPAN = 128  # samples to learn the noise's colour from, at each refit
_PER_TONE = {"amplitudes": 0, "amplitude_std": np.nan, "centre_frequency": np.nan, "rocof": np.nan}


class Search(NamedTuple):
    model: Callable[[Floats], Model]
    """The model for some frequencies."""
    initial: Floats
    """The frequencies to follow, or a NaN for each tone that may be found."""
    harmonics: int


class _Judged(NamedTuple):
    """A chunk after the screen, as (channels, time)."""

    kept: Array
    rejected: Array
    """The flag of the row that ends at each sample."""


class MovingEngine:
    """Outliers are left out before frequencies are fitted, so by predictions that know no tones."""

    def __init__(self, search: Search, method: Method, form: Form) -> None:
        self._search = search
        self._method = method
        self._form = form
        self._toneless = model = search.model(np.empty(0))
        self._span = max(model.window, _SHORTEST_SPAN) if method.whitens else model.window
        reach = self._span + (highest_order(model.window) + 1 if method.whitens else 0)
        duties = Duties(method.rejects, False, search.initial)
        self._intake = Intake(model, form, reach + 1, duties, lambda channel: None)
        self._history = self._intake.history
        self.reach = self._history.reach
        self._stride = method.hop * max(model.window // _REFITS_PER_WINDOW // method.hop, 1)
        self._known = np.tile(search.initial, (form.channels, 1))
        self._ages = np.where(np.isnan(self._known), 0, 1)
        self._neighbours = np.full((form.channels, NEIGHBOURS * len(search.initial)), np.nan)
        self._engines: list[FixedEngine] = []
        slots = len(search.initial) * search.harmonics
        self._finding = bool(np.isnan(search.initial).all())
        self._watches = [
            Watch(slots, model.window, self._stride, form.real, self._finding)
            for _ in range(form.channels)
        ]
        self._record: Record | None = None
        if method.rule.penalty == "auto" and method.error_bars and not form.timed:
            instant = np.zeros(form.channels, model.dtype)
            horizons = model.steps[: model.horizons]
            self._record = Record.blank(horizons, method.hop, model.window, instant)

    @property
    def missing(self) -> int:
        return self._intake.missing

    @property
    def rejected(self) -> int:
        return self._intake.rejected

    def skip(self, count: int) -> None:
        self._intake.skip(count)
        self._engines = []
        for watch in self._watches:
            watch.end()

    def noise_model(self, channel: int) -> NoiseModel:
        return self._engines[channel].noise_model(0)

    def predict(self, times: Floats) -> tuple[Array, Floats]:
        values, bars = zip(*(engine.predict(times) for engine in self._engines), strict=True)
        steps = times * self._toneless.tones.sample_rate - (self._history.stop - 1)
        widening = self._record.widening(steps) if self._record else 1
        return np.hstack(values), np.hstack(bars) * widening

    def advance(self, chunk: Chunk) -> Estimates:
        count = len(chunk.samples)
        channels = range(self._form.channels)
        self._engines = self._engines or [self._new_engine(c, chunk.start) for c in channels]
        judged = _Judged(
            kept=np.empty((len(channels), count), self._toneless.dtype),
            rejected=np.zeros((len(channels), count), bool),
        )
        parts: list[Estimates] = []
        screened = 0
        estimated = 0
        for end in multiples(self._stride, chunk.start, chunk.start + count).tolist():
            place = end - chunk.start
            self._screen(chunk, slice(screened, place + 1), judged)
            screened = place + 1
            samples, _ = self._history.between(end + 1 - self._toneless.window, end + 1)
            if due := [c for c in channels if not self._watches[c].rests(samples[c])]:
                # The sample that a refit falls on is the first to use its frequencies.
                if estimated < place:
                    parts.append(self._estimate(chunk, slice(estimated, place), judged))
                estimated = place
                self._refit(due)
        self._screen(chunk, slice(screened, count), judged)
        parts.append(self._estimate(chunk, slice(estimated, count), judged))
        return Estimates.concatenate(parts)

    def _screen(self, chunk: Chunk, part: slice, judged: _Judged) -> None:
        hop = self._method.hop
        history = self._history
        for channels, start, stop in self._intake.take(_cut(chunk, part)):
            samples, _ = history.between(start, stop)
            judged.kept[channels, start - chunk.start : stop - chunk.start] = samples[channels]
            gappy = self._method.rejects and history.newest_gap > start - hop
            if gappy and len(ends := multiples(hop, start, stop)):
                flags = history.rejections(channels, ends, min(hop, self._toneless.window))
                judged.rejected[np.ix_(channels, ends - chunk.start)] = flags

    def _refit(self, channels: list[int]) -> None:
        """Give these channels new frequencies and engines, from the latest sample on."""
        history = self._history
        window = self._toneless.window
        samples, times = history.between(history.stop - window, history.stop)
        seen = history.stop - self._form.began
        # A watch over moving tones ends at once, so one is begun only now and then.
        may_watch = times is None and history.stop % window < self._stride
        if times is None:
            times = np.arange(float(window))
            unit = 1 / self._toneless.tones.sample_rate
        else:
            times = times - times[-1]
            steps = np.diff(times[max(window - seen, 0) :])
            unit = float(np.median(steps[steps > 0])) if steps.any() else 1.0
            times /= unit
        usable = checks.present(samples) & (times > times[-1] - _SPARSEST * window)
        for c in channels:
            rows = usable[c]
            if rows.sum() < fewest_samples(0 if self._finding else self._frequencies(c).size):
                self._ages[c] = 0 if self._finding else 1
            else:
                recent = Window(samples[c, rows], times[rows], self._search.harmonics)
                self._move(c, recent, unit, min(seen / window, 1))
            self._watches[c].refitted(samples[c], self._frequencies(c) * unit, may_watch)
            self._engines[c] = self._new_engine(c, history.stop - 1)

    def _move(self, channel: int, recent: Window, unit: float, filled: float) -> None:
        """`unit` is the time between samples."""
        before = self._known[channel] * unit
        if self._finding:
            known, self._ages[channel] = find(recent, before, self._ages[channel])
        else:
            known, neighbours = follow(recent, before, self._neighbours[channel] * unit, filled)
            self._neighbours[channel] = neighbours / unit
        self._known[channel] = np.where(known == before, self._known[channel], known / unit)
        if screen := self._intake.screen:
            screen.retune(channel, self._known[channel])

    def _frequencies(self, channel: int) -> Floats:
        known = np.where(self._ages[channel] > 0, self._known[channel], np.nan)
        return with_harmonics(known, self._search.harmonics)

    def _slots(self, channel: int) -> Ints:
        return np.flatnonzero(self._ages[channel].repeat(self._search.harmonics))

    def _new_engine(self, channel: int, start: int) -> FixedEngine:
        """That continues at `start`, after the samples that have been kept."""
        method = self._method._replace(rejects=False, horizon_axis=True, shortcuts=False)
        frequencies = self._frequencies(channel)[self._slots(channel)]
        if not len(frequencies):
            # An engine needs a tone, so a channel without any gets one that is silenced.
            frequencies = np.full(1, self._toneless.tones.sample_rate / 4)
            method = method._replace(rule=Rule(_SILENCING, method.rule.noise_variance))
        form = self._form._replace(shape=(1,))
        engine = engine_for(self._search.model(frequencies), method, form)
        samples, times = self._history.between(start + 1 - self.reach, start)
        since = max(start - self._span, form.began)
        if screen := self._intake.screen:
            since = max(since, min(screen.marks.since[channel], start))
        engine.intake.preload(start, samples[channel, None], times, since)
        return engine

    def _estimate(self, chunk: Chunk, part: slice, judged: _Judged) -> Estimates:
        piece = _cut(chunk, part)
        kept = judged.kept[:, part].copy()
        tables = []
        for c, engine in enumerate(self._engines):
            arrays = engine.advance(piece._replace(samples=kept[c, :, None])).arrays()
            frequencies = self._frequencies(c)
            slots = self._slots(c)
            shape = (len(arrays["index"]), 1, len(frequencies))
            arrays["frequencies"] = np.broadcast_to(frequencies, shape)
            for name in _PER_TONE.keys() & arrays.keys():
                spread = np.full(shape, _PER_TONE[name], arrays[name].dtype)
                spread[..., slots] = arrays[name][..., : len(slots)]
                arrays[name] = spread
            status = arrays["status"]
            status[judged.rejected[c, arrays["index"] - chunk.start]] |= int(Status.OUTLIER)
            arrays["amplitudes"][status & Status.EMPTY > 0] = np.nan
            if not len(slots):
                arrays["penalty"][:] = np.inf
                status[:] = status & ~int(Status.RANK_DEFICIENT) | Status.UNPREDICTABLE
            tables.append(arrays)
        joined = {"index": tables[0].pop("index"), "time": tables[0].pop("time")}
        stacked = {name: np.concatenate([each[name] for each in tables], 1) for name in tables[0]}
        if self._record:
            forecasts = stacked["prediction"], stacked["prediction_std"]
            widen(plain(self._record), kept, piece.start, *forecasts)
        for name, array in stacked.items():
            if name.startswith("prediction") and not self._method.horizon_axis:
                array = array[..., 0]
            joined[name] = array if self._form.shape else array[:, 0]
        return Estimates.of(joined)

    def get_state(self) -> State:
        return {
            "intake": self._intake.get_state(),
            "known": self._known,
            "ages": self._ages,
            "neighbours": self._neighbours,
            "watches": [watch.get_state() for watch in self._watches],
            "record": self._record and self._record.arrays(),
            "engines": [engine.get_state() for engine in self._engines],
        }

    def set_state(self, state: State) -> None:
        if "format_1" in state:
            state = state["format_1"]
            resume(self._intake, state)
        else:
            self._intake.set_state(state["intake"])
            restore(self._neighbours, state["neighbours"], "neighbours")
            for watch, saved in zip(self._watches, state["watches"], strict=True):
                watch.set_state(saved)
            for name, array in self._record.arrays().items() if self._record else ():
                restore(array, state["record"][name], name)
        restore(self._known, state["known"], "known")
        restore(self._ages, state["ages"], "ages")
        if (self._ages < 0).any() or not np.isfinite(self._known[self._ages > 0]).all():
            raise ValueError("a tone has no frequency")
        for channel, saved in enumerate(state.get("engines", ())):
            self._engines.append(self._new_engine(channel, self._history.stop))
            self._engines[channel].set_state(saved)


def _cut(chunk: Chunk, part: slice) -> Chunk:
    times = None if chunk.times is None else chunk.times[part]
    return Chunk(chunk.start + part.start, chunk.samples[part], times)
