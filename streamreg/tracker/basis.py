"""The one basis of all full, evenly spaced windows, with time counted from their centre."""

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import kernel
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import above_rounding
from streamreg.tracker.model import Model
from streamreg.tracker.tones import columns
from streamreg.tracker.windows import Readout, fill_readout


class Basis:
    """`A = U diag(σ) V^H`. For real data A is centred, and U has a last column for the mean.

    *Sums* are `Σ y e^(−jωt)` for each tone and, for real data, for ω = 0. Real data's maps take
    each as two real numbers.
    """

    def __init__(self, model: Model) -> None:
        window = model.window
        real = model.real
        n = model.columns
        phasors = model.tones.at(np.arange(-1, window + 1)).T
        self.centre = np.sqrt(phasors[window]).conj()
        """The phasors at a window's start. Its centre may lie between two samples."""
        self.turn = (self.centre * phasors[window]).conj()
        """From a window's end to its centre."""
        design = columns(phasors * self.centre, real)
        means = design[1:-1].mean(axis=0) if real else np.zeros(n)
        left, singular, right = _full_svd(design[1:-1] - means)
        kept = above_rounding(singular, max(singular[0], window**0.5))
        kept &= np.arange(n) < window - real
        self.singular = singular * kept
        self.perfect = bool(kept.sum() >= window - real)
        gains = np.divide(1, singular, out=np.zeros(n), where=kept)
        self.growth = np.append(window * gains**2, np.ones(int(real)))
        """From |b|² to the energy of the least-squares amplitudes."""

        # With the mean as one more tone, at ω = 0: its cosine is 1, and its sine is 0.
        root = window**0.5
        size = n + 2 * real
        solver = np.zeros((size, n + real))
        maker = np.zeros((n + real, size))
        solver[:n, :n] = right * gains
        maker[:n, :n] = (right * self.singular).T
        ends = design[[0, -1]]
        ahead = columns(phasors[window] * self.centre * model.ahead.T, real) - means
        if real:
            solver[n] = np.append(-means @ solver[:n, :n], 1 / root)
            maker[n, : n + 1] = root * np.append(means, 1)
            ends = np.hstack([ends, [[1, 0], [1, 0]]])
            ahead = np.vstack([ahead, -means])
        self.from_sums, self.from_tones = solver.T.copy(), maker
        """To b: from sums, and from the amplitudes of samples that are all signal."""
        self.to_tones = solver[::2] + 1j * solver[1::2] if real else solver.astype(complex)
        """From b to least-squares amplitudes."""
        self.left = np.zeros((n + real, window + WIDTH), model.dtype)
        """U, transposed."""
        self.left[:n, :window] = (left * kept).T
        self.left[n:, :window] = 1 / root
        self.lag_form = _lag_form(self.left[:, :window].T, ends @ solver)
        self.readout = Readout(
            np.ascontiguousarray(right[None]),
            np.empty((1, len(ahead), n), model.dtype),
            np.empty((1, len(model.tones) + len(ahead), n)),
        )
        _fill_readout(*self.readout, np.ascontiguousarray(ahead), len(model.tones))


@kernel
def _fill_readout(
    right: Floats, forecasts: Array, spreads: Floats, ahead: Array, tones: int
) -> None:
    fill_readout(right[0], ahead, tones, forecasts[0], spreads[0])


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
