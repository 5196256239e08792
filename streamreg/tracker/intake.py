"""Taking a stream in: its recent samples, their rows, and the screen that they pass."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from streamreg.core import checks
from streamreg.core.estimator import Chunk, Form
from streamreg.core.types import Array, Floats, State
from streamreg.tracker.design import Design
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.noise.screen import Duties, Screen, Stretch, reach_needed

_PIECE = 2**15  # samples taken in at a time, over all channels
_ROWS = 2**16  # entries of the design that a piece may have, if all its rows are needed
_SHORTEST_ERA = 4096


class Intake:
    """`revise` is told of each channel whose colour, or whose earlier rows or samples, changed.

    Terms that have an origin get a new one at the start of each *era*, so that it stays near.
    """

    def __init__(
        self,
        model: Model,
        form: Form,
        reach: int,
        duties: Duties,
        revise: Callable[[int], None],
    ) -> None:
        screened = duties.rejects or duties.whitens
        reach = max(reach, reach_needed(model.window)) if screened else reach
        self.history = History(form.channels, model.dtype, reach, form.timed, screened)
        self.history.restart(form.began)
        self.design = Design(model, self.history)
        self.screen = Screen(model, self.history, self.design, duties) if screened else None
        self.missing = 0
        self._revise = revise
        self.channels = np.arange(form.channels)
        longest = (_ROWS if screened else 4 * _ROWS) // max(model.width, 1)
        # A long window's rows are kept anyway, and its few estimates should fill their packs.
        longest = max(longest, 2 * model.window)
        self._piece = max(min(_PIECE // form.channels, longest), 256)
        self._era_length = max(4 * model.window, _SHORTEST_ERA) if model.has_origin else 0
        self._era = -1

    @property
    def rejected(self) -> int:
        return self.screen.rejected if self.screen else 0

    def take(self, chunk: Chunk) -> Iterable[Stretch]:
        """Each stretch must be used before the next is asked for."""
        samples = chunk.samples
        if samples.ndim != 2:
            samples = samples.reshape(len(samples), len(self.channels))
        if 0 < len(samples) <= self._piece and not self._era_length:
            return self._take_piece(samples, chunk.times)
        return self._take_pieces(samples, chunk.times)

    def _take_piece(self, samples: Array, times: Floats | None) -> Iterable[Stretch]:
        history = self.history
        start = history.stop
        self.missing += history.append(samples, times)
        if self.screen:
            return self.screen.stretches(start, self._revise)
        return ((self.channels, start, history.stop),)

    def _take_pieces(self, samples: Array, times: Floats | None) -> Iterator[Stretch]:
        done = 0
        while done < len(samples):
            start = self.history.stop
            size = self._piece
            if self._era_length:
                size = min(size, self._era_length - start % self._era_length)
                self._enter_era(start, None if times is None else times[done])
            piece = slice(done, done + size)
            yield from self._take_piece(samples[piece], None if times is None else times[piece])
            done += size

    def _enter_era(self, index: int, time: float | None) -> None:
        if index // self._era_length != self._era:
            self._era = index // self._era_length
            self.design.move_origin(index if time is None else float(time))
            for channel in self.channels.tolist():
                self._revise(channel)
            if self.screen:
                self.screen.refit_now()

    def skip(self, count: int) -> None:
        self.missing += count * len(self.channels)
        self.history.restart(self.history.stop + count)
        if self.screen:
            self.screen.skip_to(self.history.stop)

    def preload(self, stop: int, samples: Array, times: Floats | None, since: int) -> None:
        """Continue after samples that are all kept. The screen learns from `since` on."""
        self.history.preload(stop, samples, times)
        self.design.move_origin(0)
        if self.screen:
            self.screen.learn_from(since)

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "history": self.history.get_state(),
            "era": self._era,
            "origin": self.design.origin,
            "screen": self.screen and self.screen.get_state(),
        }

    def set_state(self, state: State) -> None:
        self.missing = checks.whole("missing", state["missing"], least=0)
        self.history.set_state(state["history"])
        self._era = state["era"]
        self.design.move_origin(state["origin"])
        if self.screen:
            self.screen.set_state(state["screen"])
