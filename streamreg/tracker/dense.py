"""Windows that are factored from all their rows, which may then depend on their place.

That costs O(window × n²) for a basis, and O(window × n) for each window that it is applied to.
"""

from typing import NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats
from streamreg.linalg.projection import NEGLIGIBLE
from streamreg.linalg.spectrum import Spectrum, above_rounding, planes, squared
from streamreg.tracker.shaping import Shaping, to_cells
from streamreg.tracker.windows import Outputs, Readout, Windows, nothing_carried


class Tables(NamedTuple):
    """The rows `[F A]` of some windows, as (bases, window, width)."""

    raw: Array
    whitened: Array
    present: Array
    """As (bases, window)."""
    inverse_gains: Array
    """What each coefficient's whitened columns are to be multiplied by."""


class Projected(NamedTuple):
    """Samples in the coordinates of their bases. The last axis runs over lanes."""

    coordinates: Array
    """As (width, lanes)."""
    rest: Floats
    correlation: Floats


class DenseBases:
    """Weights are scaled so that `Σw² = Σw`, which leaves white noise about as strong in b."""

    def __init__(self, shaping: Shaping, tables: Tables) -> None:
        model = shaping.solved
        free = model.free
        n = model.penalised
        self._model = model
        weights = _scaled(shaping.weights * tables.present)
        self.roots = np.sqrt(weights)
        self._counts = tables.present.sum(axis=1, dtype=float)
        used = np.count_nonzero(weights, axis=1)
        whitened = self.weighted(tables.whitened)
        raw = self.weighted(tables.raw)
        self._whitened_terms, _ = _orthonormal(whitened[..., :free])
        self.terms, to_terms = _orthonormal(raw[..., :free])
        """An orthonormal basis of the unpenalised columns, as (bases, window, free)."""
        gains = model.turned(np.eye(n), tables.inverse_gains[:, None]).T
        self.root = gains @ shaping.root
        """From the prior's variables to the true coefficients."""
        rest = whitened[..., free:] @ gains
        # The second pass removes the first one's rounding.
        for _ in range(2 if free else 0):
            rest -= self._whitened_terms @ (self._whitened_terms.conj().mT @ rest)
        left, singular, right = _full_svd(rest @ shaping.root)
        column = np.sqrt(weights.sum(axis=1, keepdims=True)) * np.abs(shaping.root).max()
        kept = above_rounding(singular, np.maximum(singular[:, :1], column))
        kept &= np.arange(n) < (used - free)[:, None]
        self._singular = singular * kept
        self.left = left * kept[:, None]
        """U, as (bases, window, n)."""
        fitted = free + kept.sum(axis=1)
        self._perfect = fitted >= used
        leverage = squared(self.left).sum(axis=2) + squared(self._whitened_terms).sum(axis=2)
        spare = np.maximum((weights * (1 - leverage)).sum(axis=1), 1e-9)
        self._worth = np.where(self._perfect, used, fitted + spare)
        self._readout = shaping.readout(right)
        self.inflations = shaping.inflation(
            self._readout.spreads, self._singular, squared(rest).sum(axis=1)
        )
        self._inflation = self.inflations.max(axis=1)
        if np.ptp(shaping.weights):
            self._allow_for_weights(shaping)
        solution = self.root @ right
        fit = to_terms @ (self.terms.conj().mT @ raw[..., free:])
        unused = np.zeros((len(fit), n, free))
        self._from_rows = np.block([[-fit @ solution, to_terms], [solution, unused]])
        """From a row `[F A]` to its weights on the coordinates."""

    def weighted(self, tables: Array) -> Array:
        return np.where(self.roots[..., None] > 0, tables, 0) * self.roots[..., None]

    def _allow_for_weights(self, shaping: Shaping) -> None:
        """Raise the variance of values that rest on the rows of most weight (White, 1980)."""
        singular = self._singular
        gains = singular / (singular**2 + 1e-12 * singular[:, :1] ** 2 + 1e-300)
        shares = squared((self._readout.right * gains[:, None]) @ self.left.conj().mT)
        shares = shaping.by_tone(shares)
        true = shares @ self.roots[..., None] ** 2
        presumed = shares.sum(axis=2, keepdims=True) + 1e-300
        self._readout.spreads[...] *= np.maximum(true / presumed, 1)

    def project(self, raw: Array, whitened: Array, correlated: bool) -> Projected:
        """Samples are (bases, channels, window). Lanes run over channels, and then over bases."""
        residual = whitened * self.roots[:, None]
        both = np.concatenate([self.left, self._whitened_terms], axis=2)
        coordinates = residual @ both.conj()
        residual -= coordinates @ both.mT
        n = self._model.penalised
        energies = squared(coordinates)
        rest = np.vecdot(residual, residual).real
        varying = rest + energies[..., :n].sum(axis=2)
        explained = energies[..., n:].sum(axis=2)
        varies = varying > NEGLIGIBLE * explained
        coordinates[..., :n] *= varies[..., None]
        rest = rest * (varies & ~self._perfect[:, None])
        if raw is not whitened:
            coordinates[..., n:] = raw @ (self.terms.conj() * self.roots[..., None])
        rho = np.zeros(rest.shape, complex)
        if correlated:
            lagged = np.vecdot(residual[..., :-1], residual[..., 1:])
            measurable = rest > 1e4 * NEGLIGIBLE * (varying + explained)
            rho += lagged / np.where(measurable, rest, np.inf)
        by_lane = coordinates.T.reshape(self._model.width, -1)
        return Projected(by_lane, rest.T.ravel(), planes(rho.T.ravel()))

    def outputs(self, rows: Array) -> Array:
        """The weights of `Outputs`, for rows as (width, outputs, bases)."""
        weights: Array = rows.T @ self._from_rows
        return weights

    def shared(self, projected: Projected, weights: Array, turn: Array) -> Windows:
        """Of any number of lanes that all have the one basis."""
        lanes = len(projected.rest)
        return Windows(
            spectrum=self._spectrum(projected, 1),
            readout=self._readout,
            outputs=Outputs(weights, lanes, nothing_carried(self._model.dtype)),
            period=lanes,
            turn=turn,
            correlation=projected.correlation,
            counts=self._counts,
            inflation=self._inflation,
            worth=self._worth,
        )

    def own(self, projected: Projected, weights: Array) -> Windows:
        """Of lanes that have a basis each, whose tones have their phases from sample 0."""
        bases = len(self._counts)
        channels = len(projected.rest) // bases
        return Windows(
            spectrum=self._spectrum(projected, channels),
            readout=Readout(*map(to_cells, self._readout)),
            outputs=Outputs(weights, 1, nothing_carried(self._model.dtype)),
            period=bases,
            turn=np.empty(0, complex),
            correlation=projected.correlation,
            counts=np.tile(self._counts, channels),
            inflation=np.tile(self._inflation, channels),
            worth=np.tile(self._worth, channels),
        )

    def _spectrum(self, projected: Projected, repeats: int) -> Spectrum:
        model = self._model
        power = np.empty((model.penalised + 1, len(projected.rest)))
        power[:-1] = squared(projected.coordinates[: model.penalised])
        power[-1] = projected.rest
        return Spectrum(
            singular=np.tile(self._singular, (repeats, 1)),
            samples=np.tile(np.maximum(self._worth - model.free, 0), repeats),
            projection=planes(projected.coordinates),
            power=power,
        )


def _scaled(weights: Floats) -> Floats:
    weights = weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300)
    squares = np.maximum((weights**2).sum(axis=1, keepdims=True), 1)
    scaled: Floats = weights * weights.sum(axis=1, keepdims=True) / squares
    return scaled


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    """A basis of each table's span, and what makes it of the columns. Dependent ones give zeros."""
    basis, triangle = np.linalg.qr(columns)
    pivots = np.abs(np.diagonal(triangle, axis1=1, axis2=2))
    kept = pivots > 1e-13 * np.linalg.norm(triangle, axis=1)
    invertible = np.where(kept[..., None], triangle, np.eye(columns.shape[2]))
    return basis * kept[:, None], np.linalg.inv(invertible) * kept[:, None]


def _full_svd(tables: Array) -> tuple[Array, Floats, Array]:
    """U, σ and a square V, also when there are fewer rows than columns."""
    rows, n = tables.shape[1:]
    padded = np.pad(tables, [(0, 0), (0, n - rows), (0, 0)]) if rows < n else tables
    left, singular, right_h = np.linalg.svd(padded, full_matrices=False)
    return left[:, :rows], singular, right_h.conj().mT
