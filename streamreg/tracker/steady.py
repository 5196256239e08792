"""The steady state in one kernel: full, even windows, from sums to results.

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
from streamreg.selection.forward import Forecasts, Targets, Verdicts, judge_forecasts
from streamreg.selection.penalty import search_likelihood, search_memory
from streamreg.selection.rules import Rule
from streamreg.tracker.choice import Chooser, mark_carriers, scale_rest, take_carried
from streamreg.tracker.colours import Corrections
from streamreg.tracker.history import History
from streamreg.tracker.lanes import Lanes
from streamreg.tracker.model import Model
from streamreg.tracker.noise.carry import carry_into
from streamreg.tracker.regular import RegularWindows, from_sums, project_terms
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


class Colouring(NamedTuple):
    """What the engine knows once a channel's noise has a colour."""

    weights: Array
    """Each channel's `Outputs.weights`."""
    corrections: Corrections
    carry_orders: Ints


class _Colour(NamedTuple):
    known: Colouring
    terms: tuple[Array, Array]
    quietest: Floats
    """What each channel's r0 is multiplied by, to choose λ."""
    scored: int
    """Which step's forecasts are."""
    scoreboard: tuple[Any, Any] | None
    """Of the carried forecasts."""
    # Room for a tile.
    places: Ints
    carried: Array
    power: Floats
    verdicts: Verdicts


class _Work(NamedTuple):
    """Each stage's own arguments. Arrays have room for the lanes of one tile."""

    sliding: _Sliding
    doubtful: Ints
    spectrum: Spectrum
    search: _Search | None
    """None for a fixed λ, which the choice then holds."""
    scoring: _Scoring | None
    colour: _Colour | None
    writing: _Writing


def is_steady(rule: Rule, regular: RegularWindows) -> bool:
    """Whether `Steady` can stand in for the engine's own steps."""
    compiled = rule.penalty in ("auto", "ml") or not isinstance(rule.penalty, str)
    return compiled and rule.noise_variance is None and regular.sums is not None


class Steady:
    def __init__(
        self,
        model: Model,
        regular: RegularWindows,
        chooser: Chooser,
        solver: Solver,
        colouring: Colouring | None = None,
    ) -> None:
        """With a `colouring`, it takes only all of the channels, in order."""
        assert regular.sums
        rule = chooser.rule
        board = chooser.board
        channels = len(solver.work.setup.corrections.coloured)
        # An odd count of packs keeps a tile's rows from competing for the same cache lines.
        lanes = (max(_TILE // (model.penalised * WIDTH), 3 * channels) | 1) * WIDTH
        windows, filled, sums, doubtful = regular.scratch(lanes)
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
        colour = None
        if colouring:
            choice = choice._replace(carries=np.empty(lanes))
            colour = _Colour(
                known=colouring,
                terms=regular.terms,
                quietest=colouring.corrections.quietest if board else np.ones(channels),
                scored=model.scored,
                scoreboard=chooser.carried_board().work if board else None,
                places=np.empty(lanes, np.int64),
                carried=np.empty((len(model.steps), lanes), model.dtype),
                power=np.empty_like(windows.spectrum.power),
                verdicts=Verdicts(np.empty(lanes), np.empty(lanes, np.int64), np.zeros(lanes)),
            )
        work = _Work(
            sliding=_Sliding(regular.sums.work, sums, regular.maps, filled),
            doubtful=doubtful,
            spectrum=windows.spectrum,
            search=search,
            scoring=scoring,
            colour=colour,
            writing=_Writing(solver.bases(windows), windows.outputs, choice, UNSOLVED),
        )
        self._work = pin(work)
        self._solver = solver.work
        self._kernel: Callable[..., int] | None = None

    def estimate(self, history: History, lanes: tuple[Ints, Ints, Ints], out: Columns) -> int:
        """Returns how many ends are done. It stops early where the sums have cancelled."""
        held = history.whitened, history.samples, history.filled, history.offset, history.oldest
        self._kernel = self._kernel or entry(_estimate, self._work, self._solver, held, lanes, out)
        return self._kernel(self._work, self._solver, held, lanes, out)


class _Held(NamedTuple):
    """Of a `History`."""

    whitened: Array
    kept: Array
    filled: Array
    offset: int
    oldest: int


@lean_kernel
def _estimate(work: _Work, solver: Any, held: _Held, lanes: Lanes, out: Columns) -> int:
    channels, ends, rows = lanes
    sliding, sums, maps, filled = work.sliding
    bases, _, room, unsolved = work.writing
    step = len(work.doubtful) // (WIDTH * len(channels)) * WIDTH
    for first in range(0, len(ends), step):
        tile = Lanes(channels, ends[first : first + step], rows[first : first + step])
        size = len(channels) * len(tile.ends)
        reach = Reach(held.whitened, held.offset, held.oldest, channels, tile.ends)
        referred = slide(sliding, reach, sums)
        if from_sums(maps, sums, referred, filled, work.doubtful[:size]):
            return first
        penalty, status, ahead, error, carries = room
        choice = Choice(penalty[:size], status[:size], ahead[:size], error[:size], carries[:size])
        outputs, power = _with_colour(work.colour, work, held, tile, choice.carries)
        _select(work.search, work.spectrum, power, choice)
        _judge(work.scoring, work.colour, work.spectrum, outputs, (held, tile), choice)
        if len(out.status):
            write_lanes(solver, tile, bases, outputs, choice, unsolved, out)
    return len(ends)


@bare
def _with_colour(
    colour: _Colour | None, work: _Work, held: _Held, tile: Lanes, carries: Floats
) -> tuple[Outputs, Floats]:
    """The outputs, and the powers that λ is chosen by."""
    if colour is None:
        return work.writing.outputs, work.spectrum.power
    weights, corrections, orders = colour.known
    channels = tile.channels
    places = colour.places[: len(tile.ends)]
    for row, end in enumerate(tile.ends):
        places[row] = end - held.offset
    if len(colour.terms[0]):
        windows = held.filled, channels, places
        project_terms(colour.terms, windows, corrections.coloured, work.spectrum.projection)
    carry_into(held.filled, channels, places, corrections.taps, orders, colour.carried)
    mark_carriers(colour.carried[colour.scored], channels, corrections.coloured, carries)
    scale_rest(work.spectrum.power, len(carries), channels, colour.quietest, colour.power)
    return Outputs(weights, len(places), colour.carried), colour.power


@bare
def _select(search: _Search | None, spectrum: Spectrum, power: Floats, choice: Choice) -> None:
    if search is not None:
        spectra = spectrum.singular, spectrum.samples, power
        search_likelihood(spectra, search.prior, search.memory, choice.penalty, choice.status)


@bare
def _judge(
    scoring: _Scoring | None,
    colour: Any,
    spectrum: Spectrum,
    outputs: Outputs,
    windows: tuple[_Held, Lanes],
    choice: Choice,
) -> None:
    if scoring is None:
        return
    held, (channels, ends, rows) = windows
    targets = Targets(channels, ends, rows, scoring.lead, held.kept, held.offset)
    weights, share, carried = outputs
    singular, samples, projection, _ = spectrum
    plain = Verdicts(choice.prediction_penalty, choice.status, choice.recent_error)
    _copy(choice.penalty, plain.penalty)
    if colour is not None:
        _copy(choice.penalty, colour.verdicts.penalty)
        _copy(choice.status, colour.verdicts.status)
    board, records = scoring.scoreboard
    forecasts = Forecasts(
        singular, samples, projection, weights, share, scoring.output, scoring.no_offsets
    )
    judge_forecasts(board, records, forecasts, targets, plain)
    if colour is not None:
        output = scoring.output + weights.shape[1] - len(carried)
        offsets = carried[scoring.output]
        board, records = colour.scoreboard
        forecasts = Forecasts(singular, samples, projection, weights, share, output, offsets)
        judge_forecasts(board, records, forecasts, targets, colour.verdicts)
        take_carried(plain, colour.verdicts, choice.carries)


@bare
def _copy(source: Array, out: Array) -> None:
    for lane in range(len(source)):
        out[lane] = source[lane]
