"""Full, evenly spaced windows. Counted from their centre they share one basis, factored once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg._jit import kernel
from streamreg._lanes import STRIP, empty_lanes, multiply
from streamreg._types import Array, Floats, Ints
from streamreg.factor.spectrum import Spectrum, above_rounding, on_planes, planes, squared
from streamreg.tracker import residuals
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.sliding import ENERGY, LAG, PEAK, SlidingSums, lap
from streamreg.tracker.tones import columns
from streamreg.tracker.windows import Windows, readout

_TRUST = 1e-6  # r0 from sliding sums keeps 9 digits while it is this much of what was subtracted
_DIRECT_COST = 25  # a sliding step costs about as much as this many samples of a plain product


class RegularWindows:
    def __init__(self, model: Model, channels: int, penalty: float | str) -> None:
        self._model = model
        window, real = model.window, model.real
        phasors = model.tones.at(np.arange(-1, window + lap(window)))
        # The phase that takes a window's start to its centre, which may lie between two samples.
        centre = np.sqrt(model.tones.at(np.array([window - 1]))[0]).conj()
        design = columns(phasors[: window + 2] * centre, real)
        means = design[1:-1].mean(axis=0) if real else np.zeros(model.columns)
        design = design - means
        left, singular, right = _full_svd(design[1:-1])
        kept = above_rounding(singular, max(singular[0], window**0.5))
        kept &= np.arange(model.columns) < window - real
        singular, left = singular * kept, left * kept
        ahead = columns(phasors[window] * centre * model.ahead, real)
        self._readout = readout(
            right[None].astype(design.dtype),
            ahead[None],
            means[None] if real else None,
            model.scored,
        )
        self._singular, self._counts = singular[None], np.array([window])
        self._samples = np.array([float(window - real)])
        self._perfect = kept.sum() >= window - real

        # U, and for real data one more orthonormal column for the mean.
        self._left = np.hstack([left, np.full((window, 1), window**-0.5)]) if real else left
        self._left_conj = self._left.conj()
        gains = np.divide(1, singular, out=np.zeros_like(singular), where=kept)
        self._growth = np.append(window * gains**2, np.ones(int(real)))
        # Sums of A^H y lose a digit of b for each digit of the condition number.
        least = singular[kept].min(initial=np.inf) ** 2
        slides = least > 1e-14 * window and (
            isinstance(penalty, str) or least + penalty > 1e-7 * window
        )
        self._slides = slides and not self._perfect
        tracked = np.hstack([phasors[1:], np.ones((len(phasors) - 1, int(real)))])
        self.sums = SlidingSums(tracked, np.append(centre, np.ones(int(real))), window, channels)
        self._turns = model.tones.clock.table * centre.conj()
        self._from_sums = _projector(
            right * gains, means if real else None, window, model.error_bars
        )
        beyond = design[[0, -1]] @ (right * gains)
        self._lag_form = _lag_form(
            self._left, np.hstack([beyond, np.full((2, int(real)), window**-0.5)])
        )

    def factor(self, history: History, channels: Ints, ends: Ints) -> Windows:
        model, first, last = self._model, int(ends[0]), int(ends[-1])
        n, lanes = model.columns, len(ends) * len(channels)
        power, correlation = empty_lanes(n + 1, lanes), np.zeros((2, lanes))
        depth = 1 if model.real else 2
        if self._slides and len(ends) * model.window >= _DIRECT_COST * (last - first):
            sums = self.sums.over(history, channels, first, last)
            if len(ends) <= last - first:
                sums = sums[:, :, ends - first]
            sums = np.ascontiguousarray(sums.transpose(0, 2, 1)).reshape(-1, lanes)
            stacked = multiply(self._from_sums, sums)
            projection, doubtful = stacked.reshape(depth, -1, lanes), np.empty(lanes, np.int64)
            doubtful = doubtful[: _powers(projection, self._growth, sums, power, doubtful)]
            if model.error_bars:
                mapped = multiply(self._lag_form, stacked).reshape(projection.shape)
                _correlate(projection, mapped, sums, power[n], correlation)
        else:
            projection, doubtful = np.empty((depth, len(self._growth), lanes)), np.arange(lanes)
        if len(doubtful):
            windows = sliding_window_view(history.samples, model.window, axis=1)
            starts = ends - (model.window - 1 + history.offset)
            batch = max(1, 2**15 // model.window)
            for at in range(0, len(doubtful), batch):
                some = doubtful[at : at + batch]
                rows, slots = np.divmod(some, len(channels))
                b, power[:, some], correlation[:, some] = self._direct(
                    windows[channels[slots], starts[rows]]
                )
                projection[:, : len(self._growth), some] = b
        level = projection[0, n] * model.window**-0.5 if model.real else np.zeros(lanes)
        spectrum = Spectrum(self._singular, self._samples, projection, power)
        origins = ends - (model.window - 1)
        return Windows(
            spectrum, self._readout, origins, self._turns, level, correlation, self._counts
        )

    def _direct(self, windows: Array) -> tuple[Floats, Floats, Floats]:
        """The planes of b, the powers and the correlation, from the samples: nothing cancels."""
        n, lanes, root = self._model.columns, len(windows), self._model.window**0.5
        level: Floats | float = 0.0
        if self._model.real:
            # Measured from one of its own samples, a constant window is exactly zero.
            level = windows[:, :1]
            windows = windows - level
        b = windows @ self._left_conj
        power, correlation = np.empty((n + 1, lanes)), np.empty((2, lanes))
        residuals.of_fits(windows, b @ self._left.T, power[n], correlation)
        power[:n] = squared(b[:, :n]).T
        power[n] *= not self._perfect
        b[:, n:] += level * root
        return planes(b.T), power, correlation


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


def _projector(scaled_right: Array, means: Floats | None, window: int, with_ends: bool) -> Floats:
    """The map from sliding sums to stacked planes of b, then of the window's end samples."""
    n = len(scaled_right)
    tracked = n if means is None else n // 2 + 1
    # Each row of the sums as the complex number that it is a part of.
    parts = np.eye(2 * tracked + 4)
    sums, ends = parts[:tracked] + 1j * parts[tracked:-4], parts[-4::2] + 1j * parts[-3::2]
    if means is None:
        rows = [scaled_right.conj().T @ sums, ends]
    else:
        total = sums[-1:].real
        centred = np.vstack([sums[:-1].real, sums[:-1].imag]) - means[:, None] * total
        rows = [scaled_right.T @ centred, total * window**-0.5, ends.real]
    matrix = np.vstack(rows) if with_ends else np.vstack(rows[:-1])[:, :-4]
    return planes(matrix).reshape(1, -1, matrix.shape[1])


def _lag_form(left: Array, beyond: Array) -> Floats:
    """K such that the residual's lag-1 product is the samples' less `x^H K x`.

    Here `x = [b, first sample, last sample]`, and `beyond` continues U one row before and after.
    A shifted sum of tones is a sum of the same tones, so only the window's ends need care.
    """
    n = left.shape[1]
    form = np.zeros((n + 2, n + 2), left.dtype)
    form[:n, :n] = left[:-1].conj().T @ left[1:]
    first, last = np.append(-left[0], [1, 0]), np.append(-left[-1], [0, 1])
    form[:, :n] -= np.outer(last.conj(), beyond[1])
    form[:n] -= np.outer(beyond[0].conj(), first)
    return on_planes(form[None])


@kernel
def _powers(projection: Floats, growth: Floats, sums: Floats, power: Floats, doubtful: Ints) -> int:
    """Fill in |b|² and r0. List the lanes where r0 has cancelled, and return how many."""
    n, lanes, found = len(power) - 1, power.shape[1], 0
    exposure, spare = np.empty(STRIP), np.empty(STRIP)
    twice = 1.0 if len(projection) == 2 else 0.0
    for first in range(0, lanes, STRIP):
        strip = slice(first, min(first + STRIP, lanes))
        rest, energy, peak = power[n, strip], sums[ENERGY, strip], sums[PEAK, strip]
        for lane in range(len(rest)):
            rest[lane], exposure[lane] = energy[lane], 0.0
        for k in range(len(growth)):
            re, im, weight = projection[0, k, strip], projection[-1, k, strip], growth[k]
            out = power[k, strip] if k < n else spare
            for lane in range(len(rest)):
                square = re[lane] * re[lane] + twice * im[lane] * im[lane]
                out[lane] = square
                rest[lane] -= square
                exposure[lane] += square * weight
        for lane in range(len(rest)):
            share = rest[lane] / peak[lane]
            trusted = (share > _TRUST) & (share * rest[lane] > _TRUST**2 * exposure[lane])
            spare[lane] = 1.0 if trusted else 0.0
        for lane in range(len(rest)):
            if not spare[lane]:
                doubtful[found] = first + lane
                found += 1
    return found


@kernel
def _correlate(x: Floats, mapped: Floats, sums: Floats, rest: Floats, correlation: Floats) -> None:
    twice = 1.0 if len(x) == 2 else 0.0
    for first in range(0, len(rest), STRIP):
        strip = slice(first, min(first + STRIP, len(rest)))
        re, im, energy = correlation[0, strip], correlation[1, strip], rest[strip]
        lag_re, lag_im = sums[LAG, strip], sums[LAG + 1, strip]
        for k in range(x.shape[1]):
            a, b, c, d = x[0, k, strip], x[-1, k, strip], mapped[0, k, strip], mapped[-1, k, strip]
            for lane in range(len(re)):
                re[lane] += a[lane] * c[lane] + twice * b[lane] * d[lane]
                im[lane] += twice * (a[lane] * d[lane] - b[lane] * c[lane])
        for lane in range(len(re)):
            inverse = 1 / energy[lane]
            re[lane], im[lane] = (
                (lag_re[lane] - re[lane]) * inverse,
                (lag_im[lane] - im[lane]) * inverse,
            )
