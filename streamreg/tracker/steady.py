"""The steady state in one kernel: full, even windows in white noise, from sums to results.

It runs the same stages as the engine does one by one. So a small block crosses from Python only
once, and a large one is worked through in tiles that stay in the cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import bare, lean_kernel
from streamreg._simd.pinned import pin
from streamreg._simd.stages import entry
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.spectrum import Solution, Spectrum
from streamreg.selection.forward import Forecasts, Scoreboard, Targets, Verdicts, judge_forecasts
from streamreg.selection.penalty import search_likelihood, search_memory
from streamreg.selection.rules import Rule
from streamreg.tracker.history import History
from streamreg.tracker.lanes import Lanes
from streamreg.tracker.model import Model
from streamreg.tracker.regular import RegularWindows, from_sums
from streamreg.tracker.sliding import Reach, slide
from streamreg.tracker.solver import UNSOLVED, Choice, Solver, write_lanes
from streamreg.tracker.table import Columns
from streamreg.tracker.windows import Outputs

_TILE = 2**12  # lanes × columns


class _Search(NamedTuple):
    prior: float
    memory: Floats


# Tuples of up to four fields reach the kernel whole, with the types that the stages have when
# Python calls them. So each stage is compiled once.
class _Sliding(NamedTuple):
    work: Any
    sums: Any
    maps: Any
    filled: Any


class _Scoring(NamedTuple):
    scoreboard: tuple[Any, Any]
    lead: int
    output: int
    no_offsets: Array


class _Writing(NamedTuple):
    bases: Any
    outputs: Outputs
    choice: Choice
    unsolved: Solution


class _Work(NamedTuple):
    """Each stage's own arguments. Arrays have room for the lanes of one tile."""

    sliding: _Sliding
    doubtful: Ints
    spectrum: Spectrum
    search: _Search | None
    """None for a fixed λ, which the choice then holds."""
    scoring: _Scoring | None
    writing: _Writing


def is_steady(rule: Rule, regular: RegularWindows) -> bool:
    """Whether `Steady` can stand in for the engine's own steps."""
    compiled = rule.penalty in ("auto", "ml") or not isinstance(rule.penalty, str)
    return compiled and rule.noise_variance is None and regular.sums is not None


class Steady:
    def __init__(
        self,
        model: Model,
        rule: Rule,
        regular: RegularWindows,
        board: Scoreboard | None,
        solver: Solver,
    ) -> None:
        assert regular.sums
        channels = len(solver.work.setup.corrections.coloured)
        # An odd count of packs keeps a tile's rows from competing for the same cache lines.
        lanes = (max(_TILE // (model.penalised * WIDTH), 3 * channels) | 1) * WIDTH
        windows, filled, sums, doubtful = regular.room(lanes)
        search = None
        penalty = np.zeros(lanes)
        if isinstance(rule.penalty, str):
            search = _Search(rule.prior(windows.spectrum), search_memory(model.penalised, lanes))
        else:
            penalty.fill(rule.penalty)
        scoring = None
        choice = Choice(penalty, np.zeros(lanes, np.int64), penalty, np.empty(0), np.empty(0))
        if board:
            scoring = _Scoring(board.work, model.lead, model.scored, np.empty(0, model.dtype))
            choice = choice._replace(
                prediction_penalty=np.empty(lanes), recent_error=np.empty(lanes)
            )
        work = _Work(
            sliding=_Sliding(regular.sums.work, sums, regular.maps, filled),
            doubtful=doubtful,
            spectrum=windows.spectrum,
            search=search,
            scoring=scoring,
            writing=_Writing(solver.bases(windows), windows.outputs, choice, UNSOLVED),
        )
        self._work = pin(work)
        self._solver = solver.work
        self._kernel: Callable[..., int] | None = None

    def estimate(self, history: History, lanes: tuple[Ints, Ints, Ints], out: Columns) -> int:
        """Returns how many ends are done. It stops early where the sums have cancelled."""
        held = history.whitened, history.samples, history.offset, history.oldest
        self._kernel = self._kernel or entry(_estimate, self._work, self._solver, held, lanes, out)
        return self._kernel(self._work, self._solver, held, lanes, out)


@lean_kernel
def _estimate(
    work: _Work, solver: Any, held: tuple[Array, Array, int, int], lanes: Lanes, out: Columns
) -> int:
    whitened, kept, offset, oldest = held
    channels, ends, rows = lanes
    sliding, sums, maps, filled = work.sliding
    bases, outputs, room, unsolved = work.writing
    step = len(work.doubtful) // (WIDTH * len(channels)) * WIDTH
    for first in range(0, len(ends), step):
        tile = Lanes(channels, ends[first : first + step], rows[first : first + step])
        size = len(channels) * len(tile.ends)
        reach = Reach(whitened, offset, oldest, channels, tile.ends)
        referred = slide(sliding, reach, sums)
        if from_sums(maps, sums, referred, filled, work.doubtful[:size]):
            return first
        penalty, status, ahead, error, carries = room
        choice = Choice(penalty[:size], status[:size], ahead[:size], error[:size], carries)
        _select(work.search, work.spectrum, choice)
        _judge(work.scoring, work, (kept, offset), tile, choice)
        if len(out.status):
            write_lanes(solver, tile, bases, outputs, choice, unsolved, out)
    return len(ends)


@bare
def _select(search: _Search | None, spectrum: Spectrum, choice: Choice) -> None:
    if search is not None:
        spectra = spectrum.singular, spectrum.samples, spectrum.power
        search_likelihood(spectra, search.prior, search.memory, choice.penalty, choice.status)


@bare
def _judge(
    scoring: _Scoring | None, work: _Work, kept: tuple[Array, int], tile: Lanes, choice: Choice
) -> None:
    if scoring is not None:
        for lane in range(len(choice.penalty)):
            choice.prediction_penalty[lane] = choice.penalty[lane]
        singular, samples, projection, _ = work.spectrum
        weights, share, _ = work.writing.outputs
        forecasts = Forecasts(
            singular, samples, projection, weights, share, scoring.output, scoring.no_offsets
        )
        channels, ends, rows = tile
        targets = Targets(channels, ends, rows, scoring.lead, *kept)
        verdicts = Verdicts(choice.prediction_penalty, choice.status, choice.recent_error)
        board, records = scoring.scoreboard
        judge_forecasts(board, records, forecasts, targets, verdicts)
