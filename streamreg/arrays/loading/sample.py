"""A set of training snapshots in the coordinates of its SVD, where any loading is cheap."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from streamreg._simd.jit import abs2, kernel, summing
from streamreg.arrays.loading.correlation import correlation_time, first_order_time
from streamreg.core.types import Array, Floats
from streamreg.linalg.projection import NEGLIGIBLE
from streamreg.linalg.spectrum import above_rounding, squared
from streamreg.linalg.svd import Svd, decompose

_IN_SPAN = 1e-24  # a vector with less of its power outside the snapshots' span has none there
_CLEAR = 1e-10  # a singular value this far below the largest is still well above rounding
_FEW = 24  # snapshots
_CERTAIN = np.ones(1)
_Made = TypeVar("_Made")


class Aims(NamedTuple):
    """Steering vectors of unit length, one to a row, split by the span of the snapshots."""

    inside: Array
    """Coordinates in the sample's basis."""
    power: Floats
    """Their squared magnitudes."""
    outside: Array
    """What is left, sensor by sensor."""
    rest: Floats
    """The power of `outside`."""


class Sample:
    """The snapshots are the columns of `scale × basis × diag(√eigen) × right`."""

    def __init__(
        self, svd: Svd, dimensions: int | None = None, rounding: float = 0.0, mirrored: bool = False
    ) -> None:
        """They lie in a space of `dimensions`, and come from a matrix of norm `rounding`.

        If `mirrored`, the real and imaginary parts of each column of `right` count as two columns.
        """
        self.mirrored = mirrored
        self.dimensions = len(svd.U) if dimensions is None else dimensions
        self.count = svd.Vh.shape[1]
        self.columns = 2 * self.count if mirrored else self.count
        self.real = svd.U.dtype.kind != "c"
        self._rounding = max(rounding, svd.S[0])
        self.rank = min(len(svd.S), self.dimensions)
        if not svd.S[-1] > _CLEAR * self._rounding:
            self.rank = min(int(above_rounding(svd.S, self._rounding).sum()), self.rank)
        self.scale = float(svd.S[0]) if self.rank else 1.0
        self.basis = svd.U[:, : self.rank].copy()
        self.right = svd.Vh[: self.rank]
        self.eigen: Floats = (svd.S[: self.rank] / self.scale) ** 2
        self._made: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """Something that follows from the sample alone, so that all its targets can share it."""
        if key not in self._made:
            self._made[key] = make()
        made: _Made = self._made[key]
        return made

    @cached_property
    def coordinates(self) -> Array:
        return np.sqrt(self.eigen)[:, None] * self.right

    @cached_property
    def correlation_time(self) -> float:
        """How many neighbouring snapshots count as one."""
        time = correlation_time(self.right)
        if self.rank > 1 and self.count < _FEW:
            return max(time, first_order_time(self.right, self.eigen))
        return time

    def silent_sensors(self, share: float) -> Array:
        """Those with no power, or with at most that share of the median sensor's."""
        power, evenness = _sensor_powers(self.basis, self.eigen)
        if not evenness <= max(share, NEGLIGIBLE):
            return np.zeros(len(power), bool)
        if self.count > 1 and squared(self.right[0]).max() > 1 - 1e-6:
            # Beside one huge snapshot, a live sensor's power is lost in rounding too.
            return np.zeros(len(power), bool)
        return np.asarray(power <= max(share * np.median(power), NEGLIGIBLE * power.max()))

    def without(self, directions: Array) -> Self:
        """The same snapshots, less their parts along these orthonormal columns."""
        columns = self.basis * (self.scale * np.sqrt(self.eigen))
        columns = columns - directions @ (directions.conj().T @ columns)
        dimensions = self.dimensions - directions.shape[1]
        if not self.rank:
            blank = Svd(np.zeros((len(columns), 1)), np.zeros(1), np.zeros((1, self.count)))
            return type(self)(blank, dimensions)
        left, values, turn = decompose(columns, max(min(self.rank, dimensions), 1))
        return type(self)(Svd(left, values, turn @ self.right), dimensions, self._rounding)

    def only(self, kept: Array) -> Self:
        """Those of the snapshots that a mask picks."""
        left, values, right = decompose(self.coordinates[:, kept])
        svd = Svd(self.basis @ left, values * self.scale, right)
        return type(self)(svd, self.dimensions, self._rounding)

    def split(self, vectors: Array) -> Aims:
        turned = vectors.conj() @ self.basis
        inside = turned.conj()
        power = (inside * turned).real.copy()
        if self.rank == self.dimensions:
            return Aims(inside, power, np.zeros(vectors.shape), np.zeros(len(vectors)))
        outside = vectors - inside @ self.basis.T
        # Twice, since a small γ magnifies what rounding leaves along the basis.
        outside -= (outside @ self.basis.conj()) @ self.basis.T
        outside[squared(outside).sum(axis=1) < _IN_SPAN * power.sum(axis=1)] = 0
        return Aims(inside, power, outside, squared(outside).sum(axis=1))

    def gamma(self, loading: float) -> float:
        return loading and min(max(loading * self.count / self.scale / self.scale, 1e-300), 1e300)

    def per_snapshot(self, totals: Floats) -> Floats:
        """Powers summed over the snapshots in units of `scale²`, as γ is, in the data's units."""
        return _per_snapshot(totals, self.count, self.scale)

    def freedom(self, gammas: Floats) -> Floats:
        """How many independent values the held-out outputs amount to, by Satterthwaite's rule."""
        return _freedom(self.eigen, self.columns - self.rank, gammas) * (self.count / self.columns)

    def solve(self, aims: Aims, gammas: Floats, chances: Floats = _CERTAIN) -> tuple[Array, Floats]:
        """Each aim's weights, and its `1 / (a^H (S + γ I)⁻¹ a) − γ`.

        `gammas` has a row for each aim. Both results are averaged along it, by `chances`.
        """
        full = self.rank == self.dimensions
        factors, reach, capon = _shrink(self.eigen, full, aims.power, aims.rest, gammas, chances)
        weights = (aims.inside * factors) @ self.basis.T
        return weights if full else weights + aims.outside * reach[:, None], capon


@kernel
def _per_snapshot(totals: Floats, count: int, scale: float) -> Floats:
    """Unlike NumPy, this overflows in silence. `scale²` alone may overflow too soon."""
    powers = np.empty(len(totals))
    for k, total in enumerate(totals):
        powers[k] = total / count * scale * scale
    return powers


@kernel
@summing
def _sensor_powers(basis: Array, eigen: Floats) -> tuple[Floats, float]:
    """Each sensor's power, and the least over the greatest. `basis` is (sensors, rank)."""
    power = np.empty(len(basis))
    least = np.inf
    greatest = 0.0
    for sensor in range(len(basis)):
        total = 0.0
        for k in range(len(eigen)):
            total += abs2(basis[sensor, k]) * eigen[k]
        power[sensor] = total
        least = min(least, total)
        greatest = max(greatest, total)
    return power, least / greatest


@kernel
def _shrink(
    eigen: Floats, full: bool, power: Floats, rest: Floats, gammas: Floats, chances: Floats
) -> tuple[Floats, Floats, Floats]:
    """The weights' factors on the aims' coordinates and on what lies outside; the Capon power.

    `eigen` is (rank,), `power` (aims, rank), `rest` (aims,), and `gammas` (aims, len(chances)).
    """
    factors = np.zeros(power.shape)
    reach = np.zeros(len(rest))
    capon = np.zeros(len(rest))
    passed = np.empty(len(eigen))
    for row in range(len(rest)):
        for g, gamma in enumerate(gammas[row]):
            least = gamma + (eigen[-1] if full else 0.0)
            gain = rest[row]
            through = 0.0
            for k in range(len(eigen)):
                # Scaled so that no factor exceeds 1, whatever γ is.
                passed[k] = least / (eigen[k] + gamma)
                gain += power[row, k] * passed[k]
                through += power[row, k] * passed[k] * eigen[k]
            reach[row] += chances[g] / gain
            capon[row] += chances[g] / gain * through
            for k in range(len(eigen)):
                factors[row, k] += chances[g] / gain * passed[k]
    return factors, reach, capon


@kernel
def _freedom(eigen: Floats, spare: int, gammas: Floats) -> Floats:
    freedom = np.empty(len(gammas))
    for row, gamma in enumerate(gammas):
        least = gamma + (0.0 if spare else eigen[-1])
        total = float(spare)
        squares = float(spare)
        for value in eigen:
            left = least / (value + gamma)
            total = total + left
            squares = squares + left * left
        freedom[row] = total * total / squares
    return freedom
