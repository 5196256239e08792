"""The tracker at work on a stream whose kind is known: factor, select λ, solve, write."""

import numpy as np

from streamreg._types import Array, Floats, Ints, State
from streamreg.selection import forward
from streamreg.selection.rules import FOLDS, Rule
from streamreg.tracker.bars import error_bars
from streamreg.tracker.history import History
from streamreg.tracker.irregular import factor_irregular, window_rows
from streamreg.tracker.model import Model
from streamreg.tracker.regular import RegularWindows
from streamreg.tracker.table import Table

_PIECE = 2**16  # samples taken in at a time, over all channels
_TILE = 2**16  # lanes × columns solved at a time: big enough to hide Python, small enough to cache


def multiples(step: int, start: int, stop: int) -> Ints:
    """The indices in [start, stop) where `(index + 1) % step == 0`."""
    return np.arange(start + (-start - 1) % step, stop, step)


class Stream:
    def __init__(
        self, model: Model, penalty: float | str, hop: int, channels: int, began: int, timed: bool,
        noise_variance: float | None = None, folds: int = FOLDS,
    ) -> None:  # fmt: skip
        self.model, self.began, self.missing = model, began, 0
        self._hop = hop
        self._board = None
        if isinstance(penalty, str) and penalty in forward.RULES:
            self._board = forward.Scoreboard(penalty, model.window, model.lead, channels)
        self._rule = Rule("ml" if self._board else penalty, noise_variance, folds)
        reach = model.window + (model.lead if self._board and timed else 0)
        self.history = History(
            channels, np.dtype(float if model.real else complex), reach, began, timed
        )
        self._regular = RegularWindows(model, channels, penalty)

    def advance(self, block: Array, times: Floats | None) -> Table:
        """Take in samples of shape (time, channels), and estimate at every hop among them."""
        start, channels = self.history.stop, block.shape[1]
        table = Table(
            self.model, multiples(self._hop, start, start + len(block)), channels, self.began
        )
        if times is not None:
            table.time = times[table.index - start]
        size = max(_PIECE // channels, 256)
        for at in range(0, len(block), size):
            piece = slice(at, at + size)
            self.missing += self.history.append(
                block[piece], None if times is None else times[piece]
            )
            self._estimate_since(start + at, table)
        return table

    def _estimate_since(self, start: int, table: Table) -> None:
        ends, stop = multiples(self._hop, start, self.history.stop), self.history.stop
        if self._board and self._hop > 1:
            lead = 0 if self.history.timed else self._board.lead
            ends = np.union1d(ends, multiples(self._board.stride, start + lead, stop + lead) - lead)
        if not len(ends):
            return
        n = self.model.columns
        for channels, rows, regular in self.history.runs(ends, self.model.window):
            # An odd size keeps the rows of a tile from competing for the same cache lines.
            size = (
                _TILE // (n * len(channels)) if regular else 4 * _TILE // (n * (n + len(channels)))
            ) * 15 // 16 + 8
            for at in range(rows.start, rows.stop, size):
                self._estimate(channels, ends[at : min(at + size, rows.stop)], regular, table)

    def _estimate(self, channels: Ints, ends: Ints, regular: bool, table: Table) -> None:
        model, history, board = self.model, self.history, self._board
        if regular:
            windows = self._regular.factor(history, channels, ends)
        else:
            windows = factor_irregular(model, history, channels, ends)
        scored, slots, due = windows, np.arange(len(ends)), ends
        if board and self._hop > 1:
            wanted = (ends + 1) % self._hop == 0
            slots, due = np.where(wanted, np.cumsum(wanted) - 1, -1), ends[wanted]
            windows = windows.take(np.flatnonzero(wanted)) if len(due) else windows
        if len(due):
            rows = window_rows(model, history, channels, due)
            penalty, status = self._rule.select(windows.spectrum, rows)
        else:
            penalty, status = np.empty(0), np.empty(0, np.int64)
        recent_error = np.zeros(len(penalty))
        if board:
            targets = ends + board.lead
            if history.timed:
                # A sample's time is known only once it has come, so its forecast is made late.
                targets = ends
                scored = factor_irregular(model, history, channels, ends - board.lead, ends)
            board.choose(
                *(scored.spectrum, scored.readout.scored, scored.level, targets, ends),
                *(history.samples, history.offset, channels, slots),
                *(penalty, status, recent_error),
            )
        if len(due):
            solution = self._rule.solve(windows.spectrum, penalty)
            bars = None
            if model.error_bars:
                estimated = penalty if isinstance(self._rule.penalty, str) else None
                bars = error_bars(model, windows, solution, estimated, recent_error, status)
            row = int(due[0] - table.index[0]) // self._hop
            table.write(row, channels, windows, solution, penalty, status, bars)

    def get_state(self) -> State:
        return {
            "missing": self.missing,
            "history": self.history.get_state(),
            "sums": self._regular.sums.get_state(),
            "scores": self._board.get_state() if self._board else None,
        }

    def set_state(self, state: State) -> None:
        self.missing = state["missing"]
        self.history.set_state(state["history"])
        self._regular.sums.set_state(state["sums"])
        if self._board:
            self._board.set_state(state["scores"])
