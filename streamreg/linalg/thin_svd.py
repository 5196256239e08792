"""The thin SVD of a matrix with fewer columns than rows, as columns come and go.

A column is added as in Brand (2006), through the secular equation. The oldest is dropped by the
same equation, with a row of infinite weight.
"""

import math

import numpy as np

from streamreg._simd.jit import helper, kernel
from streamreg.core.types import Array, Floats, State
from streamreg.linalg.secular import append_row
from streamreg.linalg.svd import Svd

_LOSS = 1e-3  # below this much of its peak, the largest value has lost three digits
_STEPS_BETWEEN_REBUILDS = 1024
_UNYIELDING = 1e20  # a row this heavy removes its direction from all the other vectors


def _with_spare_column(basis: Array) -> Array:
    """The next step puts its new direction there."""
    wider = np.empty((len(basis), basis.shape[1] + 1), basis.dtype)
    wider[:, :-1] = basis
    return wider


class ThinSvd:
    """Each step costs O(rows × columns²) in one matrix product, and no square of the rows."""

    def __init__(self, svd: Svd, peak: float = 0.0, steps: int = 0) -> None:
        left, self._values, right = svd
        self._left = _with_spare_column(left)
        self._right = np.ascontiguousarray(right)
        self._peak = peak or self._values[0]
        self._steps = steps

    @property
    def svd(self) -> Svd:
        return Svd(self._left[:, :-1], self._values, self._right)

    def scale(self, factor: float) -> None:
        self._values = self._values * factor
        self._peak = self._peak * factor

    def step(self, snapshot: Array, drop_oldest: bool) -> bool:
        """Append a column. False means that the result would be inexact: start afresh."""
        self._steps += 1
        if self._steps > _STEPS_BETWEEN_REBUILDS or not self._peak > 0:
            return False
        extended = self._extend_basis(snapshot)
        if extended is None:
            return False
        rotation, values, right, peak = _small_step(
            self._values, self._right, *extended, drop_oldest
        )
        self._peak = max(self._peak, peak)
        if not values[0] > _LOSS * self._peak:
            return False
        # As a real product on interleaved parts: BLAS does those much faster than complex ones.
        left = np.empty((len(self._left), len(values) + 1), self._left.dtype)
        np.matmul(self._left.view(float), rotation, out=left[:, :-1].view(float))
        self._left = left
        self._values = values
        self._right = right
        return True

    def _extend_basis(self, snapshot: Array) -> tuple[Array, Array] | None:
        """Gram-Schmidt, repeated while it cancels. The last pass is left to the rotation.

        Returns the snapshot's coordinates, and what the spare column has along the others.
        """
        basis = self._left[:, :-1]
        rest = snapshot
        coordinates = np.zeros(basis.shape[1] + 1, basis.dtype)
        for _ in range(4):
            along = (rest.conj() @ basis).conj()
            coordinates[:-1] += along
            whole = np.vdot(rest, rest).real
            inside = np.vdot(along, along).real
            if inside < whole / 2:
                coordinates[-1] = (whole - inside) ** 0.5
                self._left[:, -1] = rest
                return coordinates, along
            rest = rest - basis @ along
        return None

    def get_state(self) -> State:
        """The arguments that make it again."""
        return {"svd": self.svd, "peak": self._peak, "steps": self._steps}


@helper
def _polar(vector: Array) -> tuple[Floats, Array, float]:
    """Magnitudes scaled to unit norm, phases, and the norm."""
    sizes = np.empty(len(vector))
    phases = np.empty_like(vector)
    total = 0.0
    for k in range(len(vector)):
        sizes[k] = abs(vector[k])
        phases[k] = vector[k] * (1 / sizes[k]) if sizes[k] > 1e-300 else 1
        total += sizes[k] ** 2
    norm = math.sqrt(total)
    for k in range(len(vector)):
        sizes[k] /= norm
    return sizes, phases, norm


@helper
def _mix(weights: Floats, rows: Array) -> Array:
    return np.dot(weights, rows.view(np.float64)).view(rows.dtype)


@kernel
def _small_step(
    values: Floats, right: Array, coordinates: Array, along: Array, drop_oldest: bool
) -> tuple[Floats, Floats, Array, float]:
    """The step in the basis's own coordinates, where phases factor out and leave real problems.

    `values` is (m,), `right` (m, m), `coordinates` (m + 1,) and `along` (m,).
    Returns the basis's rotation (as a real matrix on interleaved parts), the new values
    and Vh, and the largest value on the way. Inside, values are in rising order.
    """
    m = len(values)
    diagonal = np.zeros(m + 1)
    column = np.empty_like(coordinates)
    for k in range(m + 1):
        column[k] = coordinates[m - k]
    sizes, phases, norm = _polar(column)
    unit = max(values[0], norm)
    for k in range(m):
        diagonal[m - k] = values[k] / unit
    grown, in_basis, in_columns = append_row(diagonal, sizes, norm / unit)
    left = np.empty((m + 1, m + 1), right.dtype)
    columns = np.zeros((m + 2, m + 1), right.dtype)
    for k in range(m + 1):
        for i in range(m + 1):
            left[i, m - k] = in_basis[i, k] * phases[k]
        for j in range(m if k else 0):
            columns[k, j] = right[m - k, j] * phases[k].conjugate()
    columns[m + 1, m] = 1
    columns = _mix(in_columns, columns)
    peak = grown[m]
    kept = m + 1

    if drop_oldest:
        for k in range(m + 1):
            column[k] = columns[k, 0]
            diagonal[k] = grown[k] / peak
        sizes, phases, norm = _polar(column)
        for k, phase in enumerate(phases):
            for j in range(m + 1):
                left[k, j] *= phase
                columns[k, j] *= phase.conjugate()
        grown, in_columns, in_basis = append_row(diagonal, sizes, _UNYIELDING)
        trimmed = np.empty((m + 1, m + 1))
        for i in range(m + 1):
            grown[i] *= peak
            for k in range(m + 1):
                trimmed[i, k] = in_basis[i, k]
        left = _mix(trimmed, left)
        columns = _mix(in_columns, columns)
        kept = m

    parts = left.view(np.float64).shape[1] // (m + 1)
    rotation = np.empty((parts * (m + 1), parts * kept))
    new_values = np.empty(kept)
    new_right = np.empty((kept, kept), right.dtype)
    for i in range(kept):
        source = kept - 1 - i
        new_values[i] = grown[source] * unit
        for j in range(kept):
            new_right[i, j] = columns[source, j + m + 1 - kept]
        fresh = left[source, m] * (1 / coordinates[m].real)
        for k in range(m + 1):
            entry = left[source, k] - fresh * along[k] if k < m else fresh
            rotation[parts * k, parts * i] = entry.real
            if parts == 2:
                rotation[2 * k + 1, 2 * i + 1] = entry.real
                rotation[2 * k, 2 * i + 1] = entry.imag
                rotation[2 * k + 1, 2 * i] = -entry.imag
    return rotation, new_values, new_right, peak * unit
