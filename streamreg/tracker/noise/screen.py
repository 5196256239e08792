"""The first stage of the tracker: it leaves out outliers, and whitens the samples that are kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd.pinned import pin
from streamreg._simd.stages import entry
from streamreg.core.outliers import GATE_SIZE, patience_for
from streamreg.core.state import restore
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker.colours import Colours
from streamreg.tracker.design import Design
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.noise.counts import Counts
from streamreg.tracker.noise.predictor import Predictors
from streamreg.tracker.noise.rhythm import Rhythms
from streamreg.tracker.noise.sifting import sift
from streamreg.tracker.noise.span import Room
from streamreg.tracker.noise.work import NEVER, Marks, Plan, Work

Stretch = tuple[Ints, int, int]
"""Some channels, and the start and stop of samples whose rows can now be estimated."""


class Duties(NamedTuple):
    rejects: bool
    whitens: bool
    frequencies: Floats
    """Of the tones whose own pulses are no outliers. NaN stands for any."""
    bridges: bool = False
    """Whether windows can be fitted with predictions in their gaps."""


def highest_order(window: int) -> int:
    """Of a filter. It reaches that far back from a window, so it is short beside one."""
    return min(max(window // 4, 6), 16) if window < 640 else 32


def longest_span(window: int) -> int:
    """How many samples the screen learns from."""
    return max(2 * window, 256)


def reach_needed(window: int) -> int:
    return longest_span(window) + highest_order(window) + 1


class Screen:
    def __init__(self, model: Model, history: History, design: Design, duties: Duties) -> None:
        self._history = history
        self._design = design
        channels = len(history.samples)
        count = min((shape.screened_tones for shape in model.shapes), default=None)
        model = model.with_frequencies(model.tones.frequencies[:count])
        self._width = model.width
        tones = model.tones
        most = highest_order(model.window)
        span = longest_span(model.window)
        patience = patience_for(model.window)
        plan = Plan(
            rejects=duties.rejects,
            whitens=duties.whitens,
            bridges=duties.bridges,
            window=model.window,
            span=span,
            reach=history.reach,
            patience=patience,
            free=model.free,
            cycles=tones.frequencies / tones.sample_rate,
            sample_rate=tones.sample_rate,
        )
        self.marks = Marks(*np.zeros((len(Marks._fields), channels), np.int64))
        self.marks.position[:] = history.stop
        self.marks.since[:] = NEVER
        self.marks.due[:] = NEVER
        self.colours = Colours.white(channels, most, len(tones), model.dtype)
        self._gates = np.zeros((channels, GATE_SIZE))
        self._fills = np.zeros(channels, model.dtype)
        self._predictors = Predictors.unfitted(channels, model.width, most, model.dtype)
        room = Room.sized(plan.span, model.width, most, model.dtype)
        self._sample_rate = tones.sample_rate
        self._rhythms = Rhythms.unheard(
            channels, duties.frequencies[:count] / tones.sample_rate, model.dtype
        )
        self._counts = Counts.none(*self._rhythms.cycles.shape)
        self._work = pin(
            Work(
                plan,
                self.marks,
                self._gates,
                self._fills,
                self._predictors,
                self._rhythms,
                self._counts,
                self.colours,
                room,
            )
        )
        self._everyone = np.arange(channels)
        self._sift: Callable[..., bool] | None = None

    @property
    def rejected(self) -> int:
        return int(self.marks.rejected.sum())

    def stretches(self, start: int, revise: Callable[[int], None]) -> Iterable[Stretch]:
        """Screen the history's samples from `start` on.

        A stretch must be used before the next is asked for. `revise` is told of each channel whose
        colour or earlier samples have changed.
        """
        history = self._history
        ring = self._design.cover()
        rows = ring.buffer[: self._width]
        tape = history.versions, history.offset, history.times, rows, ring.offset
        self._sift = self._sift or entry(sift, self._work, tape, history.stop)
        if self._sift(self._work, tape, history.stop):
            return ((self._everyone, start, history.stop),)
        return self._stretches_between_revisions(start, tape, revise)

    def _stretches_between_revisions(
        self, start: int, tape: Any, revise: Callable[[int], None]
    ) -> Iterator[Stretch]:
        history = self._history
        marks = self.marks
        starts = [start] * len(self._everyone)
        while True:
            history.newest_gap = history.stop - 1
            for channel in np.flatnonzero(marks.revised).tolist():
                revise(channel)
            stops = marks.position.tolist()
            alike = defaultdict(list)
            for channel, bounds in enumerate(zip(starts, stops, strict=True)):
                alike[bounds].append(channel)
            for (first, stop), channels in alike.items():
                if first < stop:
                    yield np.array(channels), first, stop
            if min(stops) == history.stop:
                return
            starts = stops
            sift(self._work, tape, history.stop)

    def skip_to(self, index: int) -> None:
        """After so many missing samples that all is forgotten."""
        self.marks.position[:] = index

    def learn_from(self, since: int) -> None:
        """Take the history's samples from `since` on as judged, and fit them before the next."""
        stop = self._history.stop
        self.marks.position[:] = stop
        self.marks.since[:] = since
        self.marks.latest_change[:] = since
        self.marks.newest[:] = stop - 1
        self.marks.fitted[:] = stop
        self.marks.due[:] = stop

    def retune(self, channel: int, frequencies: Floats) -> None:
        """For when the `Duties.frequencies` of a channel have moved."""
        self._rhythms.cycles[channel] = frequencies / self._sample_rate

    def refit_now(self) -> None:
        """For when the model's columns have changed."""
        self.marks.due[self.marks.since != NEVER] = self._history.stop

    def get_state(self) -> State:
        parts: dict[str, Any] = {
            "marks": self.marks,
            "predictors": self._predictors,
            "rhythms": self._rhythms,
            "counts": self._counts,
            "colours": self.colours,
        }
        arrays: dict[str, Array] = {"gates": self._gates, "fills": self._fills}
        for title, part in parts.items():
            arrays |= {f"{title}.{name}": array for name, array in part._asdict().items()}
        return arrays

    def set_state(self, state: State) -> None:
        for name, array in self.get_state().items():
            restore(array, state[name], name)
