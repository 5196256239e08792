"""Windows with a few gaps, as a low-rank change to the basis of a full one.

The screen has put a prediction in each gap, so the window is first factored as if it were full.
Each of its k missing samples then becomes an unknown: an unpenalised column that is 1 there and 0
elsewhere, whitened like the rest. Call those columns E. Eliminating them leaves

    b ~ N(0, noise × (I + T^H T + Σ² / λ)),    T = L⁻¹ E^H U,    L L^H = E^H (I − U U^H) E,

for the least-squares coordinates b. By Woodbury's identity, any λ then costs O(n k²). With
`f = λ / (σ² + λ)` and `R R^H = I + T diag(f) T^H`, let `Y = R⁻¹ T`. The window with its best values
in the gaps has the coordinates `b − Y^H Y diag(f) b`, and solving that as a full window is exact.
The solution's covariance gains `Z^H Z`, with `Z = Y diag(σ / (σ² + λ))`.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd import (
    WIDTH,
    Pack,
    get,
    lasting_cells,
    load,
    multiply,
    packed,
    put,
    some,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, lean_kernel, plain
from streamreg._simd.pinned import pin
from streamreg._simd.stages import stage
from streamreg.core.status import FORWARD, Status
from streamreg.core.types import Array, Floats, Ints
from streamreg.selection.criteria import Problems, ml_slope
from streamreg.selection.penalty import auto_prior
from streamreg.tracker.basis import Basis
from streamreg.tracker.colours import Colours, Corrections
from streamreg.tracker.gap_rows import (
    EXPLAINED,
    PRESENT,
    QUIETEST,
    UNKNOWNS,
    GapRows,
    Samples,
    gap_rows,
    gather,
)
from streamreg.tracker.history import History
from streamreg.tracker.lanes import Lanes
from streamreg.tracker.model import Model
from streamreg.tracker.noise.carry import bridge_errors
from streamreg.tracker.solver import Choice
from streamreg.tracker.windows import Gaps, Outputs, Windows

_AT_A_BOUND = int(Status.AT_LOWER | Status.AT_UPPER | Status.NO_SOLUTION)
_MOST_GAPS = 128
_MOST_LOST = 1e4  # the factor by which eliminating the gaps may magnify rounding errors
_CONVERGED = 1e-7  # λ is this near the best, relatively
_MOST_STEPS = 30

# The places of a pack's own numbers.
_PENALTY, _REST, _PIVOT, _EXPLAINED, _FREEDOM, _SPARE = range(6)


def most_gaps(model: Model) -> tuple[int, int]:
    """In white and in coloured noise. With more, an SVD is cheaper, or too few samples are left."""
    coloured = max(min(14 + model.penalised, _MOST_GAPS, (model.window - model.width) // 2), 0)
    return max(coloured, min(_MOST_GAPS, (model.window - model.width) // 16)), coloured


class _Work(NamedTuple):
    """Most are cells for one pack."""

    gaps: GapRows
    """Its rows become T, and its spare ones Y. Its overlaps become L, and then R."""
    singular: Floats
    right: Floats
    prior: float
    weights: Floats
    """Of the rows' columns: −1, and then f."""
    fitted: Array
    """b."""
    best: Array
    """The coordinates with the best values in the gaps."""
    eigen: Floats
    power: Floats
    numbers: Floats
    vectors: Array
    """Room for two."""
    output_weights: Array


class _Filled(NamedTuple):
    """The spectrum of the windows as the screen filled them."""

    projection: Floats
    power: Floats
    terms: Floats
    """The unpenalised coordinates of the whitened samples."""


class FewGaps:
    """For the rule `auto`."""

    def __init__(
        self, model: Model, basis: Basis, colours: Colours, corrections: Corrections
    ) -> None:
        self._model = model
        self._colours = colours
        self._lags = colours.whitening.shape[1] - 1
        dtype = model.dtype
        n = model.penalised
        columns = model.width + model.free + 1
        work = _Work(
            gaps=gap_rows(model, basis, colours, corrections, max(most_gaps(model))),
            singular=basis.singular,
            right=basis.readout.right[0],
            prior=auto_prior(model.real),
            weights=lasting_cells(columns - 1),
            fitted=lasting_cells(columns - 1, dtype),
            best=lasting_cells(model.width, dtype),
            eigen=lasting_cells(n),
            power=lasting_cells(n + 1),
            numbers=lasting_cells(_SPARE + 1),
            vectors=lasting_cells(2 * columns, dtype).reshape(2, -1, WIDTH),
            output_weights=lasting_cells(model.width, dtype),
        )
        work.eigen[:] = basis.singular[:, None] ** 2
        self._work = pin(work)

    def eliminate(
        self, history: History, lanes: Lanes, windows: Windows, terms: Floats, choice: Choice
    ) -> tuple[Windows, Array]:
        """Make the filled `windows`, and the λ that was chosen for them, those of the gappy ones.

        `terms` are their whitened unpenalised coordinates. Also returns which lanes are doubtful.
        """
        channels, ends, _ = lanes
        start = ends.item(0) + 1 - self._model.window - self._lags
        span = slice(start - history.offset, ends.item(-1) + 1 - history.offset)
        missing = np.isnan(history.samples[channels, span])
        stops = np.add.outer(np.arange(len(channels)) * missing.shape[1], ends + 1 - start).ravel()
        leaks = {}
        for slot in np.flatnonzero(self._colours.bridged[channels]).tolist():
            leaks[slot] = bridge_errors(self._colours, channels.item(slot), missing[slot]).cumsum()
            missing[slot] = False
        gaps = np.append(np.flatnonzero(missing), missing.size)
        samples = history.whitened[channels, span].ravel(), gaps, stops
        size = len(stops)
        outputs = windows.outputs.weights.shape[1]
        added = Gaps(
            counts=np.full(size, float(self._model.window)),
            freedom=np.zeros(size),
            variances=np.zeros((len(self._model.tones) + outputs, size)),
            shifts=np.zeros((outputs, size), self._model.dtype),
        )
        doubtful = np.zeros(size)
        filled = windows.spectrum.projection, windows.spectrum.power, terms
        results = added, doubtful
        _eliminate(self._work, lanes, samples, filled, plain(windows.outputs), choice, results)
        # A bridged sample is as good as its prediction, so only that share of it is lacking.
        for slot, leak in leaks.items():
            lacking = leak[ends - start] - leak[ends - start - self._model.window]
            added.counts.reshape(len(channels), -1)[slot] -= lacking
        return windows._replace(gaps=added), doubtful.reshape(len(channels), -1) > 0


@lean_kernel
def _eliminate(
    work: _Work,
    lanes: Lanes,
    samples: Samples,
    filled: _Filled,
    outputs: Outputs,
    choice: Choice,
    results: tuple[Gaps, Floats],
) -> None:
    added, doubtful = results
    size = len(doubtful)
    for first in range(0, size, WIDTH):
        at = first, min(size - first, WIDTH)
        rank = gather(work.gaps, lanes, samples, at)
        if not rank:
            continue
        sound = _fit(work, filled, at, rank)
        moves = sound & (get(work.gaps.tallies, UNKNOWNS) > 0)
        moves = moves & (_flags(work, choice.status, at, _AT_A_BOUND) == 0)
        overruled = _flags(work, choice.status, at, FORWARD) > 0
        put(work.numbers, _PENALTY, load(choice.penalty, at))
        converged = _search(work, rank, moves)
        store(doubtful, at, where(sound & converged, 0.0, 1.0))
        penalty = get(work.numbers, _PENALTY)
        ahead = where(overruled, load(choice.prediction_penalty, at), penalty)
        store(choice.penalty, at, penalty)
        store(choice.prediction_penalty, at, ahead)
        _write_spectrum(work, filled, at, added)
        _add_tone_variances(work, rank, at, added.variances)
        if some(overruled):
            put(work.numbers, _PENALTY, ahead)
            _shrink(work, rank)
        _add_to_outputs(work, rank, filled.projection, outputs, at, added)


@bare
def _flags(work: _Work, status: Ints, at: tuple[int, int], wanted: int) -> Pack:
    for lane in range(WIDTH):
        work.numbers[_SPARE, lane] = status[at[0] + min(lane, at[1] - 1)] & wanted
    return get(work.numbers, _SPARE)


@stage
def _reduce(work: _Work, rank: int) -> None:
    """The step that both eliminations take, with X the rows and W their weights.

    It factors `overlaps + X W X^H`, and divides by that factor both X and the last column plus
    `X W b`. That gives `[Y u]`, and `best` is `b − Y^H u`. The factor's diagonal is kept inverted.
    """
    rows = work.gaps.rows
    out = work.gaps.spare
    lower = work.gaps.overlaps
    width = len(work.best)
    last = rows.shape[1] - 1
    weighted = work.vectors[0]
    pivots = packed(1.0)
    explained = packed(0.0)
    for k in range(width):
        put(work.best, k, get(work.fitted, k))
    for i in range(rank):
        residual = get(rows, i, last)
        diagonal = get(lower, i, i).real
        pivot = diagonal
        for k in range(last):
            entry = get(work.weights, k) * get(rows, i, k)
            put(weighted, k, entry)
            residual += entry * get(work.fitted, k)
            pivot += get(work.weights, k) * abs2(get(rows, i, k))
        for j in range(i):
            entry = get(lower, i, j)
            for k in range(last):
                entry += get(weighted, k) * get(rows, j, k).conjugate()
            for k in range(j):
                entry -= get(lower, i, k) * get(lower, j, k).conjugate()
            entry *= get(lower, j, j).real
            put(lower, i, j, entry)
            pivot -= abs2(entry)
            residual -= entry * get(out, j, last)
        pivots = min(pivots, where(pivot > 0, pivot / diagonal, 0.0))
        inverse = 1 / math.sqrt(pivot)
        put(lower, i, i, inverse)
        residual *= inverse
        put(out, i, last, residual)
        explained += abs2(residual)
        for k in range(width):
            entry = get(rows, i, k)
            for j in range(i):
                entry -= get(lower, i, j) * get(out, j, k)
            put(out, i, k, entry * inverse)
            put(work.best, k, get(work.best, k) - entry.conjugate() * inverse * residual)
    put(work.numbers, _PIVOT, pivots)
    put(work.numbers, _EXPLAINED, explained)


@bare
def _coordinate(planes: Floats, k: int, at: tuple[int, int]) -> Pack:
    imaginary = load(planes, 1, k, at) if len(planes) == 2 else packed(0.0)
    return complex(load(planes, 0, k, at), imaginary)


@bare
def _fit(work: _Work, filled: _Filled, at: tuple[int, int], rank: int) -> Pack:
    """Find T, b and r0. Returns which lanes have lost few digits to that."""
    n = len(work.singular)
    width = len(work.best)
    for k in range(len(work.fitted)):
        planes = filled.projection if k < width else filled.terms
        put(work.fitted, k, _coordinate(planes, k if k < width else k - width, at))
        put(work.weights, k, 0.0 if n <= k < width else -1.0)
    _reduce(work, rank)
    size = packed(0.0)
    for i in range(rank):
        for k in range(work.gaps.rows.shape[1]):
            entry = get(work.gaps.spare, i, k)
            if k < width:
                put(work.gaps.rows, i, k, entry)
                size += abs2(entry)
            else:
                put(work.gaps.rows, i, k, 0.0)
    for k in range(width):
        put(work.fitted, k, get(work.best, k))
    before = load(filled.power, n, at)
    rest = before - get(work.numbers, _EXPLAINED) - get(work.gaps.tallies, EXPLAINED)
    put(work.numbers, _REST, rest)
    steady = (get(work.numbers, _PIVOT) * _MOST_LOST > 1) & (size < _MOST_LOST)
    return steady & (rest * _MOST_LOST >= before)


@stage
def _shrink(work: _Work, rank: int) -> None:
    """At the pack's λ: find Y, the best coordinates and their powers, and the gaps' freedom.

    The last power is what the gaps add to r0.
    """
    n = len(work.singular)
    penalty = get(work.numbers, _PENALTY)
    for k in range(len(work.weights)):
        put(work.weights, k, penalty / (get(work.eigen, k) + penalty) if k < n else packed(0.0))
    for i in range(rank):
        for j in range(i + 1):
            put(work.gaps.overlaps, i, j, 1.0 if i == j else 0.0)
    _reduce(work, rank)
    rest = -get(work.numbers, _EXPLAINED)
    freedom = packed(0.0)
    for k in range(n):
        f = get(work.weights, k)
        put(work.power, k, abs2(get(work.best, k)))
        rest += f * (abs2(get(work.fitted, k)) - get(work.power, k))
        for i in range(rank):
            freedom += f * (1 - f) * abs2(get(work.gaps.spare, i, k))
    put(work.power, n, max(rest, 0.0))
    put(work.numbers, _FREEDOM, freedom)


@bare
def _search(work: _Work, rank: int, moves: Pack) -> Pack:
    """Newton's method from the filled windows' λ, in the lanes that `moves`. Returns which ended.

    The slope is exact, and its own slope is that of the full window.
    """
    n = len(work.singular)
    numbers = work.numbers
    samples = work.gaps.window - (len(work.best) - n) - get(work.gaps.tallies, UNKNOWNS)
    problems = Problems(work.eigen, work.power, work.weights, samples, samples, packed(work.prior))
    move = packed(0.0)
    for _ in range(_MOST_STEPS):
        _shrink(work, rank)
        added = get(work.power, n)
        put(work.power, n, added + get(numbers, _REST) * get(work.gaps.tallies, QUIETEST))
        slope, bend = ml_slope(problems, get(numbers, _PENALTY))
        put(work.power, n, added + get(numbers, _REST))
        slope += get(numbers, _FREEDOM)
        move = where(bend > 0, min(max(-slope / bend, -0.9), 9.0), where(slope > 0, -0.5, 1.0))
        move = where(moves & (abs(move) > _CONVERGED), move, 0.0)
        if not some(abs(move) > 0):
            break
        put(numbers, _PENALTY, get(numbers, _PENALTY) * (1 + move))
    return move == 0


@bare
def _write_spectrum(work: _Work, filled: _Filled, at: tuple[int, int], added: Gaps) -> None:
    for k in range(len(work.best)):
        store(filled.projection, len(filled.projection) - 1, k, at, get(work.best, k).imag)
        store(filled.projection, 0, k, at, get(work.best, k).real)
    for k in range(len(work.power)):
        store(filled.power, k, at, get(work.power, k))
    count = get(work.gaps.tallies, PRESENT)
    # A gap just before the window reaches into it through the filter.
    outside = get(work.gaps.tallies, UNKNOWNS) + count - work.gaps.window
    store(added.counts, at, count)
    store(added.freedom, at, get(work.numbers, _FREEDOM) - outside)


@bare
def _gain(work: _Work, k: int) -> Pack:
    """From coordinate k to the solution's, at the λ of the last `_shrink`."""
    if k >= len(work.singular):
        return packed(1.0)
    return work.singular[k] / (get(work.eigen, k) + get(work.numbers, _PENALTY))


@bare
def _add_tone_variances(work: _Work, rank: int, at: tuple[int, int], variances: Floats) -> None:
    n = len(work.singular)
    each = 2 if work.best.itemsize == 8 else 1
    for k in range(n):
        put(work.weights, k, _gain(work, k))
    for i in range(rank):
        for k in range(n):
            put(work.vectors, 0, k, get(work.gaps.spare, i, k) * get(work.weights, k))
        multiply(work.right, work.vectors[0], work.vectors[1])
        for k in range(n):
            tone = k >> each - 1
            store(variances, tone, at, load(variances, tone, at) + abs2(get(work.vectors, 1, k)))


@bare
def _add_to_outputs(
    work: _Work, rank: int, projection: Floats, outputs: Outputs, at: tuple[int, int], added: Gaps
) -> None:
    """At the forecasts' λ. The `projection` has the best coordinates for the amplitudes' λ."""
    owners, count, width = outputs.weights.shape
    weights = work.output_weights
    first = at[0] // outputs.share % owners
    alike = owners == 1 or at[0] % outputs.share + at[1] <= outputs.share
    for output in range(count):
        for lane in range(0 if alike else WIDTH):
            owner = (at[0] + lane) // outputs.share % owners
            for k in range(width):
                weights[k, lane] = outputs.weights[owner, output, k]
        shift = 0j
        for k in range(width):
            weight = packed(outputs.weights[first, output, k]) if alike else load(weights, k, 0)
            put(weights, k, weight * _gain(work, k))
            shift += get(weights, k) * (get(work.best, k) - _coordinate(projection, k, at))
        variance = packed(0.0)
        for i in range(rank):
            spread = 0.0
            for k in range(width):
                spread += get(weights, k) * get(work.gaps.spare, i, k).conjugate()
            variance += abs2(spread)
        store(added.shifts, output, at, shift)
        store(added.variances, len(added.variances) - count + output, at, variance)
