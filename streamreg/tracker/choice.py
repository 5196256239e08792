"""Each window's λ, its forecast's λ, and whether that forecast carries the residual on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamreg.core.types import Floats, Ints, State
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import Solution
from streamreg.selection import forward
from streamreg.selection.rules import Rule
from streamreg.tracker.colours import Corrections
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.windows import Windows

_NONE = np.empty(0)
_CLEARLY_WORSE = 1.5  # times the plain forecasts' squared error, for carried ones


class Chooser:
    """Its methods take and give `Lanes` and `Choice` as plain tuples."""

    def __init__(
        self, model: Model, rule: Rule, scored: bool, history: History, corrections: Corrections
    ) -> None:
        """Forecasts are `scored` under the rules that learn from their errors."""
        self._model = model
        self._history = history
        self._corrections = corrections
        self._name = rule.penalty
        self._rule = Rule("ml", rule.noise_variance) if self._name == "forward" else rule
        self._averaged = self._name == "bayes" or rule.noise_variance is not None
        self._no_offsets = np.empty(0, model.dtype)
        self.board = None
        self._carried_board: forward.Scoreboard | None = None
        if scored:
            self.board = self._new_board(np.ones(len(corrections.coloured)))
        self.lead = 0 if history.timed else model.lead
        """With uneven times, a sample's is known only once it has come: its forecast is late."""

    def _new_board(self, active: Floats) -> forward.Scoreboard:
        model = self._model
        return forward.Scoreboard(
            str(self._name), model.window, model.lead, model.penalised, active
        )

    def recolour(self, channel: int) -> None:
        if self._carried_board and not self._corrections.coloured[channel]:
            self._carried_board.forget(channel)

    def choose(
        self,
        lanes: tuple[Ints, Ints, Ints],
        windows: Windows,
        scored: Windows,
        rows: Iterable[Rows],
    ) -> Any:
        """`scored` are the windows whose forecasts are judged, and `rows` the lanes' own."""
        coloured = len(windows.outputs.carried) > 0
        if coloured and self._name == "auto":
            penalty, status = self._select_for_quietest(lanes, windows)
        else:
            penalty, status = self._rule.select(windows.spectrum, rows)
        carries = _NONE
        if coloured:
            carries = np.repeat(self._corrections.coloured[lanes[0]], len(lanes[1]))
            carries *= np.isfinite(windows.outputs.carried[self._model.scored])
        if not self.board:
            return penalty, status, penalty, _NONE, carries
        verdicts: Any = penalty.copy(), status, np.zeros(len(penalty))
        if coloured:
            verdicts = self._judge_both(lanes, scored, verdicts, carries)
        else:
            self._judge(self.board, lanes, scored, verdicts)
        ahead, status, error = verdicts
        return ahead if self._name == "forward" else penalty, status, ahead, error, carries

    def solution(self, windows: Windows, penalty: Floats) -> Solution | None:
        """None if it is the plain one."""
        return self._rule.solve(windows.spectrum, penalty) if self._averaged else None

    def _select_for_quietest(self, lanes: Any, windows: Windows) -> tuple[Floats, Ints]:
        """All tones share λ, so it is chosen for the one in the least noise."""
        rest = windows.spectrum.power[-1].reshape(len(lanes[0]), -1)
        measured = rest.copy()
        rest *= self._corrections.quietest[lanes[0], None]
        chosen = self._rule.select(windows.spectrum, ())
        rest[:] = measured
        return chosen

    def _judge_both(self, lanes: Any, scored: Windows, verdicts: Any, carries: Floats) -> Any:
        """The verdicts on the better kind of forecast. `carries` is cleared where that is plain."""
        assert self.board
        self._carried_board = self._carried_board or self._new_board(self._corrections.coloured)
        others = tuple(array.copy() for array in verdicts)
        self._judge(self.board, lanes, scored, verdicts)
        self._judge(self._carried_board, lanes, scored, others)
        carries *= (others[2] <= _CLEARLY_WORSE * verdicts[2]) | (verdicts[2] == 0)
        chosen = carries > 0
        for array, other in zip(verdicts, others, strict=True):
            np.copyto(array, other, where=chosen)
        return verdicts

    def _judge(self, board: forward.Scoreboard, lanes: Any, scored: Windows, verdicts: Any) -> None:
        singular, samples, projection, _ = scored.spectrum
        weights, share, carried = scored.outputs
        output = self._model.scored
        offsets = self._no_offsets
        if board is not self.board:
            offsets = carried[output]
            output += weights.shape[1] - len(carried)
        forecasts: Any = singular, samples, projection, weights, share, output, offsets
        targets: Any = *lanes, self.lead, self._history.samples, self._history.offset
        board.choose(forecasts, targets, verdicts)

    def get_state(self) -> State:
        boards = {"plain": self.board, "carried": self._carried_board}
        return {name: board.get_state() for name, board in boards.items() if board}

    def set_state(self, state: State) -> None:
        if self.board and "plain" in state:
            self.board.set_state(state["plain"], self._history.stop)
        if self.board and "carried" in state:
            self._carried_board = self._new_board(self._corrections.coloured)
            self._carried_board.set_state(state["carried"], self._history.stop)
