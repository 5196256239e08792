"""Each window's λ, its forecast's λ, and whether that forecast carries the residual on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamreg._simd import WIDTH, load, store
from streamreg._simd.stages import stage
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State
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


def of_lanes(choice: Any, lanes: Ints) -> Any:
    return tuple(field[lanes] if len(field) else field for field in choice)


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
        self.rule = Rule("ml", rule.noise_variance) if self._name == "forward" else rule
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
        return forward.Scoreboard(str(self._name), model.window, model.lead, model.width, active)

    def carried_board(self) -> forward.Scoreboard:
        """For the forecasts that carry the residual on. It is made once a channel needs it."""
        self._carried_board = self._carried_board or self._new_board(self._corrections.coloured)
        return self._carried_board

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
        penalty, status = self.propose(lanes[0], windows, rows)
        if len(windows.outputs.carried):
            return self._choose_for_colour(lanes, windows, scored, penalty, status)
        if not self.board:
            return penalty, status, penalty, _NONE, _NONE
        ahead = penalty if self._name == "forward" else penalty.copy()
        error = np.zeros(len(penalty))
        self._judge(self.board, lanes, scored, (ahead, status, error))
        return penalty, status, ahead, error, _NONE

    def propose(
        self, channels: Ints, windows: Windows, rows: Iterable[Rows]
    ) -> tuple[Floats, Ints]:
        """The rule's λ and status bits, before any record of forecasts has its say."""
        spectrum = windows.spectrum
        if self._name == "auto" and len(windows.outputs.carried):
            # All tones share λ, so it is chosen for the one in the least noise.
            quieter = np.empty_like(spectrum.power)
            scale_rest(
                spectrum.power, quieter.shape[1], channels, self._corrections.quietest, quieter
            )
            spectrum = spectrum._replace(power=quieter)
        return self.rule.select(spectrum, rows)

    def choose_again(self, channels: Ints, windows: Windows, earlier: Any) -> Any:
        """For the same windows, factored anew. What the record of forecasts decided stands."""
        _, flags, ahead, error, carries = earlier
        penalty, status = self.propose(channels, windows, ())
        status |= flags & int(Status.FORWARD | Status.OUTLIER)
        ahead = np.where(flags & int(Status.FORWARD), ahead, penalty)
        return penalty, status, ahead, error, carries if len(windows.outputs.carried) else _NONE

    def _choose_for_colour(
        self, lanes: Any, windows: Windows, scored: Windows, penalty: Floats, status: Ints
    ) -> Any:
        offsets = windows.outputs.carried[self._model.scored]
        carries = np.empty(len(penalty))
        mark_carriers(offsets, lanes[0], self._corrections.coloured, carries)
        if not self.board:
            return penalty, status, penalty, _NONE, carries
        verdicts: Any = penalty.copy(), status, np.zeros(len(penalty))
        others: Any = penalty.copy(), status.copy(), np.zeros(len(penalty))
        self._judge(self.board, lanes, scored, verdicts)
        self._judge(self.carried_board(), lanes, scored, others)
        take_carried(verdicts, others, carries)
        ahead, status, error = verdicts
        return ahead if self._name == "forward" else penalty, status, ahead, error, carries

    def solution(self, windows: Windows, penalty: Floats) -> Solution | None:
        """None if it is the plain one."""
        return self.rule.solve(windows.spectrum, penalty) if self._averaged else None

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
            self.carried_board().set_state(state["carried"], self._history.stop)


@stage
def scale_rest(power: Floats, lanes: int, channels: Ints, factors: Floats, out: Floats) -> None:
    """Copy a spectrum's powers, with r0 multiplied by its channel's factor."""
    for k in range(len(power) - 1):
        for first in range(0, lanes, WIDTH):
            store(out, k, (first, lanes - first), load(power, k, (first, lanes - first)))
    each = lanes // len(channels)
    for slot, channel in enumerate(channels):
        for lane in range(slot * each, (slot + 1) * each):
            out[-1, lane] = power[-1, lane] * factors[channel]


@stage
def mark_carriers(offsets: Array, channels: Ints, coloured: Floats, carries: Floats) -> None:
    """1 for the lanes of coloured channels, unless their latest samples are in a long gap."""
    each = len(carries) // len(channels)
    for slot, channel in enumerate(channels):
        for lane in range(slot * each, (slot + 1) * each):
            carries[lane] = 0.0 if np.isnan(offsets[lane].real) else coloured[channel]


@stage
def take_carried(plain: forward.Verdicts, carried: forward.Verdicts, carries: Floats) -> None:
    """Put the carried forecasts' verdicts in place of the plain ones, or else clear `carries`."""
    for lane in range(len(carries)):
        if carried.error[lane] > _CLEARLY_WORSE * plain.error[lane] > 0:
            carries[lane] = 0
        if carries[lane]:
            plain.penalty[lane] = carried.penalty[lane]
            plain.status[lane] = carried.status[lane]
            plain.error[lane] = carried.error[lane]
