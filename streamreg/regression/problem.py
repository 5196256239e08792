"""A batch of rows in standard form, factored once for any λ and any number of targets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamreg._simd.jit import kernel
from streamreg.core.error_bars import WIDENING, widened
from streamreg.core.model import Prior
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import padded
from streamreg.linalg.projection import Rows, column_norms, project
from streamreg.linalg.spectrum import (
    Solution,
    Spectrum,
    above_rounding,
    from_planes,
    gather,
    squared,
)
from streamreg.regression import colour
from streamreg.regression.allowance import Diagnosis, allow_for, diagnose, is_plain
from streamreg.regression.colour import Colour, Extent, Geometry
from streamreg.regression.doubt import doubt
from streamreg.regression.unequal import LAW, Sample
from streamreg.regression.units import safe_penalty
from streamreg.selection.rules import Curve, Rule

_SORTED_ROUGHNESS = 4
_GROSS = 15  # median residuals, or ten standard deviations
_FEWEST_SPARE_ROWS = 16  # for that median to be steady


class _Noise(NamedTuple):
    """One target's noise, if it is coloured or unequal."""

    colour: Colour
    covariance: Array
    """C of `regression.colour`, for the free columns' basis and then U."""
    inflation: Floats
    """By amplitude."""
    variances: Floats
    """By row, over their mean; or empty if they are equal."""


class Problem:
    """With `mass`, the rows' total weight, the columns are standardised.

    For `least_squares` they may be rescaled too, which changes what λ means.
    """

    def __init__(
        self, rows: Rows, prior: Prior, mass: float | None = None, least_squares: bool = False
    ) -> None:
        self.rows = rows
        self._prior = prior
        self._free = project(rows.table, rows.free)
        table = self._free.rest
        penalised = slice(rows.free, -rows.targets)
        n = table.shape[1] - rows.targets
        self._scales = np.ones(n)
        if mass is not None:
            self._scales = column_norms(table[:, :n]) / mass**0.5
            self._scales[self._scales == 0] = 1
            table[:, :n] /= self._scales
            rows.table[:, penalised] /= self._scales
        norms = column_norms(rows.table[:, penalised])
        norms[norms == 0] = 1
        factor = np.asarray(np.linalg.qr(table, mode="r"))
        triangle = factor[:n, :n]
        samples = len(table) - self._free.basis.shape[1]

        energies = squared(triangle).sum(axis=0)
        self._least_energy = float(energies.min(where=energies > 0, initial=np.inf))

        # The rank is judged on unit-norm columns, so that it does not depend on their units.
        balanced = np.linalg.svd(triangle / norms, compute_uv=False)
        self._rank = min(int(above_rounding(balanced, max(balanced[0], 1.0)).sum()), samples)
        # Least squares of full rank does not depend on them either, and is more accurate without.
        units = norms if least_squares and self._rank == n else np.ones(n)
        order = np.argsort(-norms / units, kind="stable")
        left, singular, right_h = np.linalg.svd((triangle / units)[:, order])
        self._right = right_h.conj().T[np.argsort(order)] / (units * self._scales)[:, None]
        # With fewer rows than columns, the rest of V is the null space.
        null = n - len(singular)
        projection = np.vstack([left.conj().T @ factor[:n, n:], np.zeros((null, rows.targets))])
        self._spectrum = gather(
            singular=np.append(singular, np.zeros(null))[None],
            kept=(np.arange(n) < self._rank)[None],
            projection=projection[None],
            residual=squared(factor[n:, n:]).sum(axis=0)[None],
            samples=np.array([float(samples)]),
        )
        # The free unknowns err with the penalised ones, and also by noise of their own.
        free_shift = -self._free.coefficients[:, :n] @ self._right
        axes = np.vstack([free_shift, self._right])[prior.lead :]
        self._axes = axes if prior.basis is None else prior.basis @ axes
        self._free_axes = prior.readout()[:, : prior.free] @ self._free.root

    def alone(self, target: int) -> "Problem":
        """For one of its targets, and for any λ."""
        table, free, targets = self.rows
        rows = Rows(np.hstack([table[:, :-targets], table[:, [target - targets]]]), free, 1)
        return Problem(rows, self._prior)

    def curve(self, rule: Rule, coloured: bool, penalties: ArrayLike | None) -> Curve:
        """For a problem of one target."""
        spectrum = self._seen_by(rule, self._coloured_noises() if coloured else {})
        curve = rule.curve(spectrum, self.rows, penalties)
        return curve._replace(chosen=self._guarded(rule, spectrum, np.array([curve.chosen])).item())

    def fit(self, rule: Rule, coloured: bool) -> dict[str, Array]:
        """The numerical fields of a `Fit`, each with a first axis of targets."""
        prior = self._prior
        free = self._free
        n = len(self._right)
        noises = self._coloured_noises() if coloured else {}
        spectrum = self._seen_by(rule, noises)
        penalty, status = rule.select(spectrum, [self.rows])
        penalty = self._guarded(rule, spectrum, penalty)
        solution = rule.solve(self._spectrum, penalty)
        penalised = self._right @ from_planes(solution.shrunk)
        unpenalised = free.coefficients[:, n:] - free.coefficients[:, :n] @ penalised
        unknowns = np.vstack([unpenalised, penalised]).T
        covariance = (self._axes * solution.inverse.T[:, None]) @ self._axes.conj().T
        covariance += self._free_axes @ self._free_axes.conj().T
        for target, noise in noises.items():
            covariance[target] = self._sandwich(noise, solution, penalty, target)
            status[target] |= Status.MISFIT if noise.colour.misfit else 0
        variance = solution.noise_variance
        if coloured or rule.penalty == "auto":
            variance = _widened(variance, solution.freedom, self._widening)
        dof = self._spectrum.singular[0] ** 2 @ solution.inverse
        if rule.penalty == "auto":
            variance = variance * _doubts(dof, n, self._widening)
            status[self._has_outliers(penalised, noises)] |= Status.MISFIT
        if self._rank < n or free.basis.shape[1] < self.rows.free:
            status |= Status.RANK_DEFICIENT
        return {
            "amplitudes": prior.amplitudes(unknowns[:, prior.lead :]),
            "intercept": unknowns[:, : prior.lead].sum(axis=1),
            "penalty": penalty,
            "noise_variance": solution.noise_variance,
            "covariance": covariance * variance[:, None, None],
            "dof": dof + free.basis.shape[1] - prior.lead,
            "status": status,
        }

    @property
    def _widening(self) -> Floats:
        return WIDENING[np.isrealobj(self.rows.table)]

    def _has_outliers(self, penalised: Array, noises: dict[int, _Noise]) -> Array:
        """For each target, given its penalised unknowns."""
        table = self._free.rest
        n = len(penalised)
        if self._spectrum.samples[0] - self._rank < _FEWEST_SPARE_ROWS:
            return np.zeros(self.rows.targets, bool)
        sizes = np.abs(table[:, n:] - table[:, :n] @ (self._scales[:, None] * penalised))
        deviations = np.ones(sizes.shape)
        for target, noise in noises.items():
            if len(noise.variances):
                deviations[:, target] = np.sqrt(noise.variances)
        median = np.partition(sizes / deviations, len(sizes) // 2, axis=0)[len(sizes) // 2]
        # The law may be wrong about the quiet rows, so they get the benefit of the doubt.
        sizes /= np.maximum(deviations, 1)
        rounding = colour.ROUNDING**0.5 * np.abs(self.rows.table[:, -self.rows.targets :]).max(0)
        found: Array = sizes.max(axis=0) > _GROSS * (median + rounding)
        return found

    def _guarded(self, rule: Rule, spectrum: Spectrum, penalties: Floats) -> Floats:
        if rule.penalty != "auto":
            return penalties
        return _safe_penalties(penalties, spectrum, self._least_energy)

    def _seen_by(self, rule: Rule, noises: dict[int, _Noise]) -> Spectrum:
        if not noises or rule.penalty not in colour.COLOURED_RULES:
            return self._spectrum
        power = self._spectrum.power.copy()
        for target, noise in noises.items():
            power[-1, target] *= noise.colour.quietness
        return self._spectrum._replace(power=power)

    def _coloured_noises(self) -> dict[int, _Noise]:
        """By target. Those in white, equal noise are absent."""
        table = self._free.rest
        n = len(self._right)
        rank = self._rank
        extent = Extent(float(len(table)), rank + self._free.basis.shape[1], np.isrealobj(table))
        # What takes the columns to U.
        whitener = self._scales[:, None] * self._right[:, :rank] / self._spectrum.singular[0, :rank]
        components = from_planes(self._spectrum.projection)[:rank]
        noises = {}
        for target, rss in enumerate(self._spectrum.power[-1]):
            observed = self.rows.table[:, target - self.rows.targets]
            if not rank or not rss > colour.ROUNDING * np.vdot(observed, observed).real:
                continue
            residuals = table[:, n + target] - table[:, :n] @ (whitener @ components[:, target])
            diagnosis = self._diagnosis(observed, residuals, whitener, extent)
            if not _is_plain(diagnosis):
                noises[target] = self._noise(diagnosis, table[:, :n] @ whitener, extent)
        return noises

    def _diagnosis(
        self, observed: Array, residuals: Array, whitener: Array, extent: Extent
    ) -> Diagnosis:
        rows = np.ascontiguousarray(self.rows.table)
        ones = np.ones(len(rows))
        size = rows.shape[1] - self.rows.targets
        places = np.arange(len(rows))
        sample = Sample(rows, size, places, ones, ones, observed - residuals, residuals)
        refilled = self._refilled(residuals, whitener, extent)
        found = _diagnose(sample, refilled, extent, np.zeros(1, LAW))
        if not _is_sorted_by(observed, residuals):
            return found
        white = found.autoregression._replace(order=0)
        return found._replace(autoregression=white, flickers=False)

    def _refilled(self, residuals: Array, whitener: Array, extent: Extent) -> Array:
        filling = _filling(residuals, extent)
        if not len(filling):
            return residuals.copy()
        basis = np.hstack([self._free.basis, self._free.rest[:, : len(whitener)] @ whitener])
        refilled: Array = residuals + basis @ (basis.conj().T @ filling)
        return refilled

    def _noise(self, diagnosis: Diagnosis, left: Array, extent: Extent) -> _Noise:
        """`left` is U."""
        n = len(self._right)
        singular = self._spectrum.singular[0, : self._rank]
        columns = self._free.rest[:, :n].conj().T @ left
        geometry = Geometry(
            basis=_padded(self._free.basis, left),
            fading=np.ones(len(left)),
            amplitudes=_padded(self._free_axes, self._axes[:, : self._rank] / singular),
            columns=_padded(np.zeros((n, self._free.basis.shape[1])), columns),
            free=self.rows.free,
        )
        covariance = padded(left.dtype, extent.rank, extent.rank)
        inflation = np.empty(len(self._axes))
        found = _allow_for(diagnosis, geometry, extent, self._widening, (covariance, inflation))
        return _Noise(found, covariance[:, : extent.rank], inflation, diagnosis.variances)

    def _sandwich(self, noise: _Noise, solution: Solution, penalty: Floats, target: int) -> Array:
        """The amplitudes' covariance for noise of variance 1: its share, and the prior's."""
        rank = self._rank
        inverse = solution.inverse[:, target]
        singular = self._spectrum.singular[0, :rank]
        gains = np.hstack([self._free_axes, self._axes[:, :rank] * singular * inverse[:rank]])
        by_noise = gains @ noise.covariance @ gains.conj().T
        # `inflation` also allows for C being an estimate. Each amplitude is scaled up to it.
        plain = np.hstack([self._free_axes, self._axes[:, :rank] / singular])
        estimated = ((plain @ noise.covariance) * plain.conj()).sum(axis=1).real
        allowed = noise.inflation * squared(plain).sum(axis=1)
        scales = np.sqrt(allowed / np.where(estimated > 0, estimated, 1))
        bias = self._axes * (penalty[target] ** 0.5 * inverse)
        by_prior = noise.colour.quietness * (bias @ bias.conj().T)
        covariance: Array = by_noise * np.outer(scales, scales) + by_prior
        return covariance


def _is_sorted_by(observed: Array, residuals: Array) -> bool:
    """Rows sorted by their target have no order in time. Fitting makes such a target rougher."""
    steps = np.diff(observed)
    if not np.isrealobj(steps) or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    return bool(squared(np.diff(residuals)).sum() > _SORTED_ROUGHNESS * squared(steps).sum())


def _padded(first: Array, rest: Array) -> Array:
    joined = np.hstack([first, rest])
    rows = padded(joined.dtype, *joined.shape)
    rows[:, : joined.shape[1]] = joined
    return rows


@kernel
def _safe_penalties(penalties: Floats, spectrum: Spectrum, least_energy: float) -> Floats:
    safe = penalties.copy()
    for t in range(len(safe)):
        own = spectrum.singular[0], spectrum.power[:, t], spectrum.samples[0]
        safe[t] = safe_penalty(safe[t], own, least_energy, len(spectrum.projection) == 1)
    return safe


@kernel
def _filling(residuals: Array, extent: Extent) -> Array:
    """The noise whose fit the residuals should get back; empty for none."""
    return colour.scrambled(residuals, extent) if colour.is_crowded(extent) else residuals[:0]


@kernel
def _diagnose(sample: Sample, refilled: Array, extent: Extent, laws: Array) -> Diagnosis:
    return diagnose(sample, refilled, extent, laws[0])


@kernel
def _is_plain(found: Diagnosis) -> bool:
    return is_plain(found)


@kernel
def _allow_for(
    found: Diagnosis,
    geometry: Geometry,
    extent: Extent,
    widening: Floats,
    out: tuple[Array, Floats],
) -> Colour:
    return allow_for(found, geometry, extent, widening, out)


@kernel
def _doubts(dofs: Floats, columns: int, widening: Floats) -> Floats:
    doubts = np.empty(len(dofs))
    for t in range(len(dofs)):
        doubts[t] = doubt(dofs[t], columns, widening)
    return doubts


@kernel
def _widened(variances: Floats, freedoms: Floats, widening: Floats) -> Floats:
    result = variances.copy()
    for k in range(len(result)):
        if freedoms[k] > 0:
            result[k] = widened(variances[k], freedoms[k], widening)
    return result
