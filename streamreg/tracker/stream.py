"""The tracker at work on a stream whose kind is known: factor, select λ, solve, write."""

import numpy as np

from streamreg._simd import WIDTH
from streamreg.core.common_settings import DEFAULT_FOLDS
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.selection import forward
from streamreg.selection.rules import Rule
from streamreg.tracker.history import History
from streamreg.tracker.irregular import IrregularWindows
from streamreg.tracker.model import Model
from streamreg.tracker.regular import RegularWindows
from streamreg.tracker.solver import Writer
from streamreg.tracker.table import Table

_PIECE = 2**15  # samples taken in at a time, over all channels
_TILE = (
    3 * 2**13
)  # lanes × columns solved at a time: big enough to hide Python, small enough to cache


def multiples(step: int, start: int, stop: int) -> Ints:
    """The indices in [start, stop) where `(index + 1) % step == 0`."""
    return np.arange(start + (-start - 1) % step, stop, step)


def _rows_in_a_tile(n: int, groups: Ints, regular: bool) -> int:
    if regular:
        size = _TILE // (n * groups.size)
    elif (size := 4 * _TILE // (n * (n * len(groups) + groups.size))) < WIDTH:
        return max(size, -(-WIDTH // len(groups)))
    # An odd count of packs keeps a tile's rows from competing for the same cache lines.
    return (size // WIDTH | 1) * WIDTH


class Stream:
    def __init__(
        self, model: Model, penalty: float | str, hop: int, channels: int, began: int, timed: bool,
        noise_variance: float | None = None, folds: int = DEFAULT_FOLDS,
    ) -> None:  # fmt: skip
        self.model = model
        self.began = began
        self.missing = 0
        self._hop = hop
        self._writer = Writer(model, channels, began, isinstance(penalty, str))
        self._board = None
        if isinstance(penalty, str) and penalty in forward.RULES:
            self._board = forward.Scoreboard(
                penalty, model.window, model.lead, channels, model.columns
            )
        self._rule = Rule("ml" if self._board else penalty, noise_variance, folds)
        self._plain = penalty != "bayes" and noise_variance is None
        # Late forecasts look further back, and sliding sums catch up from the last estimate.
        late = model.lead if self._board and timed else 0
        reach = model.window + max(late, min(hop - 1, model.window // 4))
        self.history = History(channels, model.dtype, reach, began, timed)
        self._regular = RegularWindows(model, channels, penalty)
        self._irregular = IrregularWindows(model, self.history)
        # Where sums cannot slide, a long window is cheaper to factor than to project.
        self._shares_basis = self._regular.slides or model.window < 12 * model.columns**2 + 2000

    def advance(self, block: Array, times: Floats | None) -> Table:
        """Take in samples of shape (time, channels), and estimate at every hop among them."""
        start = self.history.stop
        (count, channels) = block.shape
        table = Table(self.model, multiples(self._hop, start, start + count), channels)
        if times is not None:
            table.time = times[table.index - start]
        size = max(_PIECE // channels, 256)
        for at in range(0, count, size):
            stamps = None if times is None else times[at : at + size]
            self.missing += self.history.append(block[at : at + size], stamps)
            self._estimate_since(start + at, table)
        return table

    def _estimate_since(self, start: int, table: Table) -> None:
        hop = self._hop
        stop = self.history.stop
        board = self._board
        earlier = table.index.item(0) // hop if len(table.index) else stop // hop
        first = start // hop - earlier
        last = stop // hop - earlier
        ends = table.index[first:last]
        rows = np.arange(first, last)
        if board and hop > 1:
            lead = 0 if self.history.timed else board.lead
            scored = multiples(board.stride, start + lead, stop + lead) - lead
            ends = np.union1d(ends, scored[(-scored - 1) % hop <= board.memory])
            due = (ends + 1) % hop == 0
            rows = np.where(due, due.cumsum() + (first - 1), -1)
        if not len(ends):
            return
        for channels, begin, end, full in self.history.runs(ends, self.model.window):
            regular = full and self._shares_basis
            size = _rows_in_a_tile(self.model.columns, channels, regular)
            for at in range(begin, end, size):
                tile = slice(at, min(at + size, end))
                self._estimate(channels, ends[tile], rows[tile], regular, table)

    def _estimate(self, groups: Ints, ends: Ints, rows: Ints, regular: bool, table: Table) -> None:
        """`rows` are the table's for `ends`, and −1 where a window only makes a scored forecast."""
        history = self.history
        board = self._board
        channels = groups.T.ravel()
        if regular:
            windows = self._regular.factor(history, channels, ends)
            held_out = self._regular.rows(history, channels, ends)
        else:
            windows = self._irregular.factor(groups, ends, rows)
            held_out = self._irregular.rows(channels, ends)
        penalty, status = self._rule.select(windows.spectrum, held_out)
        recent_error = np.zeros(len(penalty))
        if board:
            # With uneven times, a sample's is known only once it has come: its forecast is late.
            scored = self._irregular.forecast_late(groups, ends) if history.timed else windows
            board.choose(
                scored.spectrum, scored.readout.forecasts, self.model.scored, scored.period,
                scored.level, 0 if history.timed else board.lead, ends, history.samples,
                history.offset, channels, rows, penalty, status, recent_error,
            )  # fmt: skip
        if len(table.index):
            solution = None if self._plain else self._rule.solve(windows.spectrum, penalty)
            self._writer.write(
                table, rows, channels, ends, windows, solution, penalty, status, recent_error
            )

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
