"""From factored windows and their λ to amplitudes, forecasts, error bars and status."""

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
    recast,
    some,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, plain
from streamreg._simd.pinned import pin
from streamreg._simd.stages import stage
from streamreg.core.error_bars import WIDENING, widened
from streamreg.core.status import EMPTY, FILLING, MISSING, RANK_DEFICIENT, UNRESOLVED
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.spectrum import Solution, load_bases, solve_pack
from streamreg.tracker.bars import (
    aged_ratio,
    allow_for_penalty,
    bias_variance,
    density,
    residual_correlation,
    surplus,
    unshrunk_power,
)
from streamreg.tracker.colours import Corrections
from streamreg.tracker.lanes import ENDS, Lanes, by_channel, locate, new_plan, scatter, scatter_pack
from streamreg.tracker.model import Model
from streamreg.tracker.table import Columns
from streamreg.tracker.tones import UNKNOWN, PhaseSteps, fill_phasors
from streamreg.tracker.windows import UNRESOLVED_INFLATION, Gaps, Outputs, Readout, Windows

_WHITE_ENOUGH = 0.1  # a squared lag-1 correlation that a short whitening filter may leave
UNSOLVED = Solution(np.empty((0, 0, 0)), np.empty((0, 0)), np.empty(0), np.empty(0))
_NO_NUMBERS = Readout(np.empty((0, 0, 0)), np.empty((0, 0, 0)))


class Choice(NamedTuple):
    """What was decided for each lane."""

    penalty: Floats
    status: Ints
    prediction_penalty: Floats
    recent_error: Floats
    """The mean squared error of recent forecasts. It may be empty."""
    carries: Floats
    """1 where forecasts carry the residual on. It is empty if no lane's noise is coloured."""


class _Bases(NamedTuple):
    """The fields of `Windows` and its spectrum. One readout is empty, so as to compile once."""

    singular: Floats
    projection: Floats
    power: Floats
    shared: Readout
    own: Readout
    period: int
    turn: Array
    correlation: Floats
    counts: Floats
    inflation: Floats
    worth: Floats
    gaps: Gaps


class _Setup(NamedTuple):
    among: tuple[int, int]
    """The place of the first channel in the results, and how many channels those have."""
    began: int
    window: int
    estimated: bool
    """Whether λ comes from the data."""
    wary: bool
    """Whether unresolved tones are flagged, and their bars allow for unequal amplitudes."""
    clock: PhaseSteps
    reach: Floats
    """For each step, how much of the scored forecasts' unexplained error it is taken to share."""
    widening: Floats
    corrections: Corrections


class _Cells(NamedTuple):
    """Work space for one pack."""

    planes: Floats
    coordinates: Array
    """The solution's, and the same memory as `planes`."""
    variances: Floats
    """Of the coordinates, for unit white noise."""
    sigmas: Floats
    solved: Array
    amplitudes: Array
    """The same memory as `solved`."""
    phasors: Array
    """One for each tone, and then the three that `fill_phasors` keeps."""
    bars: Floats
    """One for each tone, and again for the share of it that λ takes."""
    weights: Array
    """Each lane's own `Outputs.weights`."""
    outputs: Array
    output_bars: Floats
    spare: Floats
    spare_sample: Array
    spare_complex: Array
    flags: Ints
    plan: Ints


class _Work(NamedTuple):
    setup: _Setup
    cells: _Cells


class _Fit(NamedTuple):
    """A pack's solution at one λ, beside the cells."""

    penalty: Pack
    noise: Pack
    variance: Pack
    """The noise's, raised for having been estimated."""
    lacking: Pack
    """The share of the window's samples that are not there."""


class Solver:
    def __init__(
        self,
        model: Model,
        began: int,
        penalty: float | str,
        corrections: Corrections,
        among: tuple[int, int] | None = None,
    ) -> None:
        dtype = model.dtype
        tones = len(model.tones)
        outputs = 2 * len(model.steps) + len(model.readings)
        setup = _Setup(
            among=among or (0, len(corrections.coloured)),
            began=began,
            window=model.window,
            estimated=isinstance(penalty, str),
            wary=penalty == "auto",
            clock=model.tones.clock,
            reach=np.maximum(model.steps, 0) / model.lead,
            widening=WIDENING[model.real],
            corrections=corrections,
        )
        planes = lasting_cells(model.width * (1 if model.real else 2))
        solved = lasting_cells(model.penalised, dtype)
        cells = _Cells(
            planes=planes,
            coordinates=recast(planes, dtype),
            variances=lasting_cells(model.width),
            sigmas=lasting_cells(model.penalised),
            solved=solved,
            amplitudes=recast(solved, complex),
            phasors=lasting_cells(4 * tones, complex),
            bars=lasting_cells(2 * tones),
            weights=lasting_cells(outputs * model.width, dtype).reshape(outputs, -1, WIDTH),
            outputs=lasting_cells(outputs, dtype),
            output_bars=lasting_cells(outputs),
            spare=lasting_cells(1),
            spare_sample=lasting_cells(1, dtype),
            spare_complex=lasting_cells(1, complex),
            flags=np.empty((1, WIDTH), np.int64),
            plan=new_plan(),
        )
        cells.variances.fill(1)
        self.work = pin(_Work(setup, cells))
        self._no_cells = Readout(np.empty((0, 0, 0, 0), dtype), np.empty((0, 0, 0, 0)))
        self._no_gaps = Gaps(np.empty(0), np.empty(0), np.empty((0, 0)), np.empty((0, 0), dtype))

    def bases(self, windows: Windows) -> _Bases:
        """The windows as `write_lanes` takes them."""
        shared = len(windows.turn) > 0
        return _Bases(
            windows.spectrum.singular,
            windows.spectrum.projection,
            windows.spectrum.power,
            windows.readout if shared else _NO_NUMBERS,
            self._no_cells if shared else windows.readout,
            windows.period,
            windows.turn,
            windows.correlation,
            windows.counts,
            windows.inflation,
            windows.worth if len(windows.worth) else windows.counts,
            windows.gaps or self._no_gaps,
        )

    def write(
        self,
        lanes: Lanes,
        windows: Windows,
        choice: Choice,
        solution: Solution | None,
        out: Columns,
    ) -> None:
        """Without a `solution`, the plain one is worked out on the way, which saves a pass."""
        bases = plain(self.bases(windows))
        given = plain(solution or UNSOLVED)
        write_lanes(self.work, lanes, bases, plain(windows.outputs), choice, given, out)


@stage
def write_lanes(
    work: _Work,
    lanes: Lanes,
    bases: _Bases,
    outputs: Outputs,
    choice: Choice,
    given: Solution,
    out: Columns,
) -> None:
    setup = work.setup
    cells = work.cells
    size = len(choice.penalty)
    tones = len(cells.amplitudes)
    coloured = len(choice.carries) > 0
    gappy = len(bases.gaps.counts) > 0
    high = UNKNOWN
    count = packed(0.0)
    for run in range(0, size, bases.period):
        stop = min(run + bases.period, size)
        for first in range(run, stop, WIDTH):
            at = (first, min(stop - first, WIDTH))
            pack = (first - run) // WIDTH
            if len(bases.singular) > 1 or first == 0:
                shared = size // len(bases.singular)
                count = load_bases(
                    bases.singular, bases.worth, at, shared, cells.sigmas, cells.spare
                )
            if gappy:
                count = load(bases.gaps.counts, at)
            if not locate(lanes, at, setup.among, cells.plan):
                continue
            if len(bases.turn):
                ends = cells.plan[ENDS, :WIDTH]
                high = fill_phasors(setup.clock, ends, high, cells.phasors[tones:], cells.phasors)
            rho, misfit = _correlation(work, bases, at, count, coloured)
            penalty = load(choice.penalty, at)
            # As a loop, the solver is compiled in only once.
            for turn in range(2):
                fit = _solve(work, bases, given, at, count, penalty)
                if len(out.amplitude_std) and not turn:
                    _weigh_tones(work, bases, pack, fit)
                elif len(out.amplitude_std) and setup.estimated:
                    allow_for_penalty(cells.sigmas, penalty, _is_real(work), cells.variances)
                _apply_outputs(cells, outputs, at)
                if gappy:
                    _allow_for_gaps(cells, bases.gaps, at, turn > 0)
                if turn:
                    break
                _apply(bases.shared.right, bases.own.right, pack, cells.coordinates, cells.solved)
                _write_tones(work, bases, fit, rho, coloured, out)
                _write_row(work, fit, out)
                penalty = load(choice.prediction_penalty, at)
                if not some(abs(penalty - fit.penalty) > 0):
                    break
            _choose_forecasts(work, outputs, choice, at)
            _write_forecasts(work, choice, at, fit, rho, out)
            bits = _status(work, bases, at, count, load(choice.status, at) + misfit)
            scatter_pack(bits, cells.flags, cells.plan, out.status)


@bare
def _is_real(work: _Work) -> bool:
    return len(work.cells.planes) == len(work.cells.coordinates)


@bare
def _apply(shared: Array, own: Array, pack: int, vectors: Array, out: Array) -> None:
    if len(own):
        multiply(own[pack], vectors, out)
    else:
        multiply(shared[0], vectors, out)


@bare
def _solve(
    work: _Work, bases: _Bases, given: Solution, at: tuple[int, int], count: Pack, penalty: Pack
) -> _Fit:
    """Fill in the coordinates and their variances."""
    cells = work.cells
    planes = len(bases.projection)
    n = len(cells.sigmas)
    free = len(cells.coordinates) - n
    if len(given.shrunk):
        noise = load(given.noise_variance, at)
        freedom = load(given.freedom, at)
        for k in range(n):
            put(cells.variances, k, load(given.inverse, k, at))
            for plane in range(planes):
                put(cells.planes, k * planes + plane, load(given.shrunk, plane, k, at))
    else:
        samples = max(count - free, 0.0)
        if len(bases.gaps.counts):
            samples += load(bases.gaps.freedom, at)
        noise, freedom = solve_pack(
            cells.sigmas,
            samples,
            bases.projection,
            bases.power,
            at,
            penalty,
            cells.planes,
            cells.variances,
        )
    for plane in range(planes):
        put(cells.planes, plane, where(count > 0, get(cells.planes, plane), np.nan))
        for k in range(n, n + free):
            put(cells.planes, k * planes + plane, load(bases.projection, plane, k, at))
    lacking = packed(0.0)
    if len(bases.own.right) or len(bases.gaps.counts):
        present = load(bases.counts, at) if len(bases.own.right) else count
        lacking = 1 - present / work.setup.window
    if work.setup.wary and some(lacking > 0):
        # A fit that passes through the few samples so far says nothing of the noise.
        freedom = where((lacking > 0) & (freedom < 0.1), 0.0, freedom)
    return _Fit(penalty, noise, widened(noise, freedom, work.setup.widening), lacking)


@bare
def _correlation(
    work: _Work, bases: _Bases, at: tuple[int, int], count: Pack, coloured: bool
) -> tuple[Pack, Pack]:
    """The lag-1 correlation that error bars must allow for, and the status bit for a misfit."""
    cells = work.cells
    raw = complex(load(bases.correlation, 0, at), load(bases.correlation, 1, at))
    if not some(abs2(raw) > 0):
        return raw, packed(0.0)
    free = len(cells.coordinates) - len(cells.sigmas)
    steps = work.setup.clock.table
    rho, misfit = residual_correlation(raw, cells.sigmas, count, free, _is_real(work), steps)
    rho = where(abs2(raw) > 0, rho, 0.0)
    misfit = where(abs2(raw) > 0, misfit, 0.0)
    if coloured:
        known = by_channel(work.setup.corrections.coloured, cells.plan, cells.spare[0]) > 0
        level = by_channel(work.setup.corrections.misfit, cells.plan, cells.spare[0])
        allowed = load(bases.power, len(cells.sigmas), at) < count * level
        misfit = where(known & (allowed | (abs2(rho) < _WHITE_ENOUGH)), 0.0, misfit)
        rho = where(known, 0.0, rho)
    return rho, misfit


@bare
def _weigh_tones(work: _Work, bases: _Bases, pack: int, fit: _Fit) -> None:
    """Fill in each tone's variance for unit white noise, and the share of it that λ takes."""
    cells = work.cells
    tones = len(cells.amplitudes)
    weakest = fit.penalty * get(cells.variances, len(cells.sigmas) - 1)
    shrinks = weakest > (0.05 if work.setup.wary else np.inf)
    for turn in range(0 if some(shrinks) else 1, 2):
        if turn and work.setup.estimated:
            allow_for_penalty(cells.sigmas, fit.penalty, _is_real(work), cells.variances)
        _apply(bases.shared.spreads, bases.own.spreads, pack, cells.variances, cells.bars)
        for k in range(0 if turn else tones):
            put(cells.bars, tones + k, get(cells.bars, k))
    each = fit.penalty * (tones / len(cells.sigmas))
    for k in range(tones, 2 * tones):
        put(cells.bars, k, where(shrinks, get(cells.bars, k) * each, 0.0))


@bare
def _write_tones(
    work: _Work, bases: _Bases, fit: _Fit, rho: Pack, coloured: bool, out: Columns
) -> None:
    cells = work.cells
    plan = cells.plan
    corrections = work.setup.corrections
    tones = len(cells.amplitudes)
    correlated = some(abs2(rho) > 0)
    then = by_channel(corrections.variance, plan, cells.spare[0]) if coloured else packed(1.0)
    shrinks = len(out.amplitude_std) > 0 and some(get(cells.bars, tones) > 0)
    strongest = packed(0.0)
    for k in range(tones if shrinks else 0):
        power = unshrunk_power(get(cells.amplitudes, k), get(cells.bars, tones + k))
        strongest = max(strongest, power)
    for k in range(tones):
        amplitude = get(cells.amplitudes, k)
        gain = packed(1 + 0j)
        if coloured:
            gain = by_channel(corrections.inverse_gains[:, k], plan, cells.spare_complex[0])
        if len(out.amplitude_std):
            shortfall = get(cells.bars, tones + k)
            variance = fit.variance * (get(cells.bars, k) + 1e-300)
            if correlated:
                variance *= density(rho, work.setup.clock.table[k, 1])
            if coloured:
                ratio = by_channel(corrections.ratios[:, k], plan, cells.spare[0])
                quietest = by_channel(corrections.quietest, plan, cells.spare[0])
                # What the window cannot see is as uncertain as the λ that was chosen says.
                ratio = aged_ratio(ratio, fit.noise, then) * (1 - shortfall) + quietest * shortfall
                # Noise that cancels over a full window does not over one with gaps.
                variance *= max(ratio, fit.lacking)
            if shrinks:
                power = unshrunk_power(amplitude, shortfall)
                variance = max(variance, bias_variance(power, strongest, shortfall))
            put(cells.bars, k, math.sqrt(variance * abs2(gain)))
        if coloured:
            amplitude *= gain
        if len(bases.turn):
            amplitude *= (get(cells.phasors, k) * bases.turn[k]).conjugate()
        store(cells.amplitudes, k, 0, amplitude)
    scatter(cells.amplitudes, plan, out.amplitudes)
    if len(out.amplitude_std):
        scatter(cells.bars[:tones], plan, out.amplitude_std)


@bare
def _write_row(work: _Work, fit: _Fit, out: Columns) -> None:
    cells = work.cells
    for place in range(len(out.readings)):
        reading = get(cells.outputs, len(work.setup.reach) + place)
        scatter_pack(reading, cells.spare_sample, cells.plan, out.readings[place])
    scatter_pack(fit.penalty, cells.spare, cells.plan, out.penalty)
    scatter_pack(fit.noise, cells.spare, cells.plan, out.noise_variance)


@bare
def _combine(weights: Array, count: int, cells: _Cells) -> None:
    """The first outputs and their variances, from weights that are numbers or cells."""
    for output in range(count):
        value = 0.0
        variance = 0.0
        for k in range(len(cells.coordinates)):
            weight = get(weights, output, k)
            value += weight * get(cells.coordinates, k)
            variance += abs2(weight) * get(cells.variances, k)
        put(cells.outputs, output, value)
        put(cells.output_bars, output, variance)


@bare
def _apply_outputs(cells: _Cells, outputs: Outputs, at: tuple[int, int]) -> None:
    owners, count, width = outputs.weights.shape
    first = at[0] // outputs.share if owners > 1 else 0
    if owners == 1 or first == (at[0] + at[1] - 1) // outputs.share:
        _combine(outputs.weights[first % owners], count, cells)
        return
    for lane in range(WIDTH):
        cells.flags[0, lane] = (at[0] + min(lane, at[1] - 1)) // outputs.share % owners
    for output in range(count):
        for k in range(width):
            for lane in range(WIDTH):
                cells.spare_sample[0, lane] = outputs.weights[cells.flags[0, lane], output, k]
            put(cells.weights, output, k, load(cells.spare_sample, 0, 0))
    _combine(cells.weights, count, cells)


@bare
def _allow_for_gaps(cells: _Cells, gaps: Gaps, at: tuple[int, int], ahead: bool) -> None:
    """In the tones' and the outputs' variances, or if `ahead` in the outputs at their own λ."""
    tones = len(cells.amplitudes)
    for k in range(0 if ahead else tones):
        put(cells.bars, k, get(cells.bars, k) + load(gaps.variances, k, at))
    for k in range(len(gaps.shifts)):
        put(cells.output_bars, k, get(cells.output_bars, k) + load(gaps.variances, tones + k, at))
        if ahead:
            put(cells.outputs, k, get(cells.outputs, k) + load(gaps.shifts, k, at))


@bare
def _choose_forecasts(work: _Work, outputs: Outputs, choice: Choice, at: tuple[int, int]) -> None:
    """Put the forecasts that carry the residual in the place of the plain ones, where chosen.

    Their bars then hold all the variance but that of one whitened sample.
    """
    cells = work.cells
    corrections = work.setup.corrections
    steps = len(work.setup.reach)
    if not len(choice.carries):
        return
    carries = load(choice.carries, at) > 0
    quietest = by_channel(corrections.quietest, cells.plan, cells.spare[0])
    for step in range(steps):
        other = outputs.weights.shape[1] - steps + step
        carried = get(cells.outputs, other) + load(outputs.carried, step, at)
        put(cells.outputs, step, where(carries, carried, get(cells.outputs, step)))
        floor = by_channel(corrections.floors[:, step], cells.plan, cells.spare[0])
        carried_floor = by_channel(corrections.floors[:, steps + step], cells.plan, cells.spare[0])
        bar = where(carries, get(cells.output_bars, other), get(cells.output_bars, step))
        put(cells.output_bars, step, bar * quietest + where(carries, carried_floor, floor) - 1)


@bare
def _write_forecasts(
    work: _Work, choice: Choice, at: tuple[int, int], fit: _Fit, rho: Pack, out: Columns
) -> None:
    cells = work.cells
    reach = work.setup.reach
    horizons = len(out.prediction) // len(out.status)
    for step in range(horizons):
        store(cells.outputs, step, 0, get(cells.outputs, step))
    scatter(cells.outputs[:horizons], cells.plan, out.prediction)
    if len(out.prediction_penalty):
        scatter_pack(fit.penalty, cells.spare, cells.plan, out.prediction_penalty)
    if not len(out.prediction_std):
        return
    colour = packed(1.0)
    if some(abs2(rho) > 0):
        steps = work.setup.clock.table
        colour = packed(0.0)
        for k in range(len(steps)):
            colour += density(rho, steps[k, 1]) * (1 / len(steps))
    excess = packed(0.0)
    for step in range(len(reach)):
        variance = fit.variance * (1 + colour * get(cells.output_bars, step))
        put(cells.output_bars, step, variance)
        if reach[step] == 1 and len(choice.recent_error):
            excess = surplus(load(choice.recent_error, at), variance)
    for step in range(horizons):
        variance = get(cells.output_bars, step) + (reach[step] * excess if reach[step] else 0.0)
        put(cells.output_bars, step, math.sqrt(variance))
    scatter(cells.output_bars[:horizons], cells.plan, out.prediction_std)


@bare
def _status(work: _Work, bases: _Bases, at: tuple[int, int], count: Pack, bits: Pack) -> Pack:
    """With the bits for what each window lacks."""
    setup = work.setup
    cells = work.cells
    own = len(bases.own.right) > 0
    if setup.wary:
        worst = load(bases.inflation, at) if own else packed(bases.inflation[0])
        bits += where(worst > UNRESOLVED_INFLATION, UNRESOLVED, 0)
    if not (own or len(bases.gaps.counts)) and bases.singular[0, len(cells.sigmas) - 1] > 0:
        return bits
    for lane in range(WIDTH):
        cells.spare[0, lane] = min(cells.plan[ENDS, lane] - setup.began + 1, setup.window)
    seen = get(cells.spare, 0)
    bits += where(get(cells.sigmas, len(cells.sigmas) - 1) == 0, RANK_DEFICIENT, 0)
    present = load(bases.counts, at) if own else packed(bases.counts[0])
    present = count if len(bases.gaps.counts) else present
    lacks = where(seen < setup.window, FILLING, 0) + where(present < seen, MISSING, 0)
    return where(count > 0, bits, EMPTY) + lacks
