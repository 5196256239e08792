"""From the triangular factors of irregular windows, and their SVDs, to `Windows`."""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd import (
    WIDTH,
    Pack,
    aligned,
    cells,
    get,
    load,
    multiply,
    packed,
    put,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, kernel, plain
from streamreg.core.types import Array, Floats
from streamreg.linalg.lane_svd import Decomposed, decompose
from streamreg.linalg.projection import NEGLIGIBLE
from streamreg.linalg.spectrum import ROUNDING, Spectrum
from streamreg.tracker.cores import Level
from streamreg.tracker.model import Model
from streamreg.tracker.windows import (
    Outputs,
    Readout,
    Windows,
    fill_spreads,
    inflation,
    nothing_carried,
)

_AT_SAMPLE_ZERO = np.empty(0, complex)


class Wanted(NamedTuple):
    """What the outputs are made from."""

    rows: Array
    """As (width, outputs, bases)."""
    terms: Array
    """The factors whose first rows fit the unpenalised columns: those of the unwhitened rows."""
    inverse_gains: Array
    """What the tones of the whitened rows were multiplied by; empty if they are not whitened."""


class Fits(NamedTuple):
    """Each lane's least-squares fit."""

    coefficients: Array
    """As (lanes, width)."""
    energies: Floats
    """Of the samples."""


class _Results(NamedTuple):
    spreads: Floats
    weights: Array
    counts: Floats
    inflation: Floats


def read(model: Model, level: Level, wanted: Wanted, fitted: bool) -> tuple[Windows, Fits]:
    """Spoils the level's factors. There are fits only if they are `fitted`."""
    n = model.penalised
    _, outputs, period = wanted.rows.shape
    lanes = period * (level.factors.shape[2] - model.width)
    svd = decompose(level.factors, model.free, period)
    spectrum = Spectrum(
        singular=np.empty((lanes, n)),
        samples=np.empty(lanes),
        projection=np.empty((1 if model.real else 2, model.width, lanes)),
        power=np.empty((n + 1, lanes)),
    )
    results = _Results(
        spreads=aligned(len(level.factors), len(model.tones), n, WIDTH),
        weights=np.empty((period, outputs, model.width), model.dtype),
        counts=np.empty(lanes),
        inflation=np.empty(lanes),
    )
    fits = Fits(np.empty((lanes if fitted else 0, model.width), model.dtype), np.empty(lanes))
    _read(plain(level), plain(svd), plain(wanted), plain(spectrum), plain(results), plain(fits))
    windows = Windows(
        spectrum=spectrum,
        readout=Readout(svd.right, results.spreads),
        outputs=Outputs(results.weights, 1, nothing_carried(model.dtype)),
        period=period,
        turn=_AT_SAMPLE_ZERO,
        correlation=np.zeros((2, lanes)),
        counts=results.counts,
        inflation=results.inflation,
    )
    return windows, fits


@bare
def _cut_to_rank(sigmas: Floats, samples: Pack, count: Pack) -> Pack:
    """Set to 0 each σ that rounding could have made, and return how many are left."""
    rank = packed(0.0)
    floor = ROUNDING * math.sqrt(len(sigmas)) * max(get(sigmas, 0), math.sqrt(count))
    for k in range(len(sigmas)):
        kept = (get(sigmas, k) > floor) & (samples > k)
        put(sigmas, k, where(kept, get(sigmas, k), 0.0))
        rank = where(kept, rank + 1, rank)
    return rank


@bare
def _inverse_pivot(factor: Array, k: int) -> Pack:
    """0 for an unpenalised column that those before it already span."""
    pivot = get(factor, k, k).real
    return where(pivot > 1e-13 * abs(get(factor, 0, k).real), 1 / pivot, 0.0)


@bare
def _eliminate_terms(terms: Array, free: int, row: Array) -> None:
    """Take the unpenalised columns' fit out of a row's tones, and orthonormalise those columns."""
    for i in range(free):
        weight = get(row, i) * _inverse_pivot(terms, i)
        put(row, i, weight)
        for j in range(i + 1, len(row)):
            put(row, j, get(row, j) - weight * get(terms, i, j))


@bare
def _turn(tones: Array, factors: Array) -> None:
    for k, factor in enumerate(factors):
        if len(tones) > len(factors):
            phasor = complex(get(tones, 2 * k).real, -get(tones, 2 * k + 1).real) * factor
            put(tones, 2 * k, phasor.real)
            put(tones, 2 * k + 1, -phasor.imag)
        else:
            put(tones, k, get(tones, k) * factor)


@bare
def _spread_lanes(value: Pack, spare: Array, out: Array) -> None:
    """Put a pack's first lanes in `out`, which need not be contiguous."""
    store(spare, 0, value)
    for lane in range(len(out)):
        out[lane] = spare[lane]


@bare
def _fill_weights(
    wanted: Wanted, right: Array, pack: int, row: Array, spare: Array, out: Array
) -> None:
    """`out` is for this pack's lanes alone."""
    n = len(right)
    free = len(row) - n
    for output in range(out.shape[1]):
        for k in range(len(row)):
            put(row, k, load(wanted.rows, k, output, (pack * WIDTH, len(out))))
        _eliminate_terms(wanted.terms[pack], free, row)
        _turn(row[free:], wanted.inverse_gains)
        for k in range(len(row)):
            weight = 0.0
            for i in range(n if k < n else 0):
                weight += get(row, free + i) * get(right, i, k)
            _spread_lanes(weight if k < n else get(row, k - n), spare, out[:, output, k])


@bare
def _solve_terms(factor: Array, target: int, fit: Array, free: int) -> None:
    """Complete a fit whose tones are known, by back-substitution."""
    for i in range(free - 1, -1, -1):
        value = get(factor, i, target)
        for j in range(i + 1, len(fit)):
            value -= get(factor, i, j) * get(fit, j)
        put(fit, i, value * _inverse_pivot(factor, i))


@bare
def _store_coordinate(projection: Floats, k: int, at: tuple[int, int], value: Pack) -> None:
    store(projection, len(projection) - 1, k, at, value.imag)
    store(projection, 0, k, at, value.real)


@kernel
def _read(
    level: Level, svd: Decomposed, wanted: Wanted, spectrum: Spectrum, out: _Results, fits: Fits
) -> None:
    width, _, period = wanted.rows.shape
    n = spectrum.singular.shape[1]
    free = width - n
    targets = svd.projected.shape[1]
    solved = cells(n, svd.right.dtype)
    row = cells(width, svd.right.dtype)
    spare = np.empty(WIDTH, svd.right.dtype)
    for pack in range(len(level.factors)):
        first = pack * WIDTH
        used = min(period - first, WIDTH)
        count = get(level.tallies, pack, targets)
        effective = max(count - free, 0.0)
        sigmas = svd.singular[pack]
        rank = _cut_to_rank(sigmas, effective, count)
        fill_spreads(svd.right[pack], out.spreads[pack])
        worst = packed(0.0)
        for tone in range(out.spreads.shape[1]):
            worst = max(worst, inflation(out.spreads[pack], sigmas, tone))
        _fill_weights(wanted, svd.right[pack], pack, row, spare, out.weights[first : first + used])
        for target in range(targets):
            at = (target * period + first, used)
            explained = packed(0.0)
            for i in range(free):
                explained += abs2(get(level.factors, pack, i, width + target))
                coordinate = get(wanted.terms, pack, i, width + target)
                _store_coordinate(spectrum.projection, n + i, at, coordinate)
            rest = get(level.tallies, pack, target)
            whole = rest
            for k in range(n):
                energy = abs2(get(svd.projected, pack, target, k))
                whole = whole + energy
                rest = where(get(sigmas, k) > 0, rest, rest + energy)
            varies = whole > NEGLIGIBLE * explained
            for k in range(n):
                sigma = get(sigmas, k)
                b = where(varies & (sigma > 0), get(svd.projected, pack, target, k), 0.0)
                _store_coordinate(spectrum.projection, k, at, b)
                store(spectrum.power, k, at, abs2(b))
                # Fainter directions would need amplitudes so large that rounding hides their fit.
                put(solved, k, where(sigma > 1e-6 * get(sigmas, 0), b * (1 / sigma), 0.0))
                for lane in range(used):
                    spectrum.singular[at[0] + lane, k] = sigmas[k, lane]
            # With as many components as samples the fit is perfect, whatever rounding left over.
            store(spectrum.power, n, at, where(varies & (rank < effective), rest, 0.0))
            store(spectrum.samples, at, effective)
            store(out.counts, at, count)
            store(out.inflation, at, worst)
            store(fits.energies, at, whole + explained)
            if len(fits.coefficients):
                multiply(svd.right[pack], solved, row[free:])
                _solve_terms(level.factors[pack], width + target, row, free)
                for k in range(width):
                    _spread_lanes(get(row, k), spare, fits.coefficients[at[0] : at[0] + used, k])
