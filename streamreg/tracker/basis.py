"""The one basis of all full, evenly spaced windows, with time counted from their centre."""

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.projection import project
from streamreg.linalg.spectrum import above_rounding
from streamreg.tracker.model import Model
from streamreg.tracker.terms import Instants
from streamreg.tracker.windows import Readout, fill_spreads, inflation


class Basis:
    """`A − F C = U diag(σ) V^H`, where `F C` is the fit of the tones by the unpenalised columns.

    U goes on with an orthonormal basis of F, and `b = U^H y` are a window's *coordinates*.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        window = model.window
        free = model.free
        n = model.penalised
        last = model.tones.at(np.array([window - 1]))[:, 0]
        self.centre = np.sqrt(last).conj()
        """The phasors at a window's start. Its centre may lie between two samples."""
        self.turn = (self.centre * last).conj()
        """From a window's end to its centre."""
        rows = self.rows(np.arange(-1, window + 1)).T
        self._fit = fit = project(rows[1:-1], free)
        left, singular, right = _full_svd(fit.rest)
        # The vector of a tiny σ is mostly rounding, and would take up some of the mean.
        left = left - fit.basis @ (fit.basis.conj().T @ left)
        kept = above_rounding(singular, max(singular[0], window**0.5))
        kept &= np.arange(n) < window - free
        self.singular = singular * kept
        self.perfect = bool(kept.sum() >= window - free)
        gains = np.divide(1, singular, out=np.zeros(n), where=kept)
        self.growth = np.append(window * gains**2, np.ones(free))
        """From |b|² to the energy of the least-squares amplitudes."""
        self.left = np.zeros((model.width, window + WIDTH), model.dtype)
        """U, transposed."""
        self.left[:n, :window] = (left * kept).T
        self.left[n:, :window] = fit.basis.T
        self.of_constant = np.append(np.zeros(n), fit.basis.sum(axis=0).conj())
        """The coordinates of a window of ones, if the model has a mean; otherwise zeros."""
        self.solver = np.zeros((model.width, model.width), model.dtype)
        """From b to the least-squares coefficients of `[F A]`."""
        self.solver[free:, :n] = right * gains
        self.solver[:free] = np.hstack([-fit.coefficients @ (right * gains), fit.root])
        self.maker = np.zeros_like(self.solver)
        """From such coefficients to the b of their signal."""
        self.maker[:n, free:] = (right * self.singular).T
        self.maker[n:] = fit.basis.conj().T @ rows[1:-1]
        self.lag_form = _lag_form(self.left[:, :window].T, rows[[0, -1]] @ self.solver)
        tones = len(model.tones)
        self.readout = Readout(np.ascontiguousarray(right[None]), np.empty((1, tones, n)))
        self.inflation = _spread(self.readout.right[0], self.singular, self.readout.spreads[0])
        """Of each tone's variance, by the other columns."""
        self._outputs = model.outputs(self._instants(np.array([window - 1])), model.steps)[..., 0]
        self._outputs[free:] = model.turned(self._outputs[free:], self.centre[:, None])
        self.weights = self._weights(self._outputs, np.ones(tones))
        """As (outputs, width): from a solution's coordinates to the outputs, in white noise."""

    def rows(self, index: Ints) -> Array:
        """`[F A]` as (width, samples), for samples counted from the window's start."""
        model = self._model
        rows = model.rows(self._instants(index))
        rows[model.free :] = model.turned(rows[model.free :], self.centre[:, None])
        return rows

    def coloured_weights(self, inverse_gains: Array, taps: Array) -> Array:
        """As `weights` for whitened tones, and then for the steps with residuals carried on."""
        latest = self.rows(self._model.window - 1 - np.arange(taps.shape[1]))
        carried = self._outputs[:, : len(taps)] - latest @ taps.T
        return self._weights(np.hstack([self._outputs, carried]), inverse_gains)

    def _weights(self, rows: Array, inverse_gains: Array) -> Array:
        model = self._model
        terms = rows[: model.free]
        tones = rows[model.free :] - self._fit.coefficients.T @ terms
        tones = model.turned(tones, inverse_gains[:, None])
        both = np.hstack([tones.T @ self.readout.right[0], terms.T @ self._fit.root])
        return np.ascontiguousarray(both)

    def _instants(self, index: Ints) -> Instants:
        return Instants(index, None, self._model.window // 2)


@kernel
def _spread(right: Floats, singular: Floats, spreads: Floats) -> Floats:
    """Fill in the spreads, and return each tone's inflation."""
    fill_spreads(right, spreads)
    inflations = np.empty(len(spreads))
    for tone in range(len(spreads)):
        inflations[tone] = inflation(spreads, singular, tone)
    return inflations


def _full_svd(design: Array) -> tuple[Array, Floats, Floats]:
    """U, σ and a square, real V, also when there are fewer rows than columns.

    About their centre, tones have an even real part and an odd imaginary part. Adding the two is
    unitary, and leaves a real matrix with the same σ and V.
    """
    rows, n = design.shape
    padded = np.vstack([design.real + design.imag, np.zeros((max(n - rows, 0), n))])
    left, singular, right_h = np.linalg.svd(padded, full_matrices=False)
    left = left[:rows]
    if design.dtype.kind == "c":
        left = (left + left[::-1]) / 2 + 0.5j * (left - left[::-1])
    return left, singular, right_h.T


def _lag_form(left: Array, beyond: Array) -> Array:
    """K such that the residual's lag-1 product is the samples' less `x^H K x`.

    Here `x = [b, first sample, last sample]`, and `beyond` continues U one row before and after.
    A shifted sum of tones is a sum of the same tones, so only the window's ends need care.
    """
    n = left.shape[1]
    form = np.zeros((n + 2, n + 2), left.dtype)
    form[:n, :n] = left[:-1].conj().T @ left[1:]
    first = np.append(-left[0], [1, 0])
    last = np.append(-left[-1], [0, 1])
    form[:, :n] -= np.outer(last.conj(), beyond[1])
    form[:n] -= np.outer(beyond[0].conj(), first)
    return form
