"""A cheap test that a channel's tones hold still, so that refits may rest.

Each window is fitted by tones whose amplitudes are straight lines in time, at the frequencies that
the watch began with. A slope at right angles to its amplitude is an offset in frequency. The tones
hold still while every offset stays within the noise of its mean so far, and the residual keeps its
size. A rest is a small share of the time for which that has held, so a drift too slow to be seen
moves a tone by only a fraction of its standard error during one.
"""

import math

import numpy as np

from streamreg.core import checks
from streamreg.core.state import restore
from streamreg.core.types import Array, Floats, State
from streamreg.linalg.spectrum import squared

_STILL_PER_REST = 8
_LONGEST_REST = 8  # windows
_SURPRISE = 12.0  # the log of the odds against noise passing for a movement
_HINT = 3.6  # the same for what calls for a refit, but does not end the watch
_FARTHEST = 0.1  # resolution cells from the watch's frequencies, beyond which a line fits no tone
_NEIGHBOURHOOD = 24  # cells on each side of a tone in which the noise is measured
_QUIETER = 1.5  # times less noise about a tone than on average, before that is believed
_JITTER = 1e-11  # keeps tones that meet from making the equations singular
_TINY = 1e-300


class Watch:
    """Over even windows. Frequencies are in cycles a sample, with NaN for an empty slot.

    It is shown a window every `stride` samples. If `finding`, a peak in the residual ends it too.
    """

    def __init__(self, slots: int, window: int, stride: int, real: bool, finding: bool) -> None:
        self._window = window
        self._real = real
        self._stride = stride
        self._finding = finding
        # Two windows' residuals differ by this factor, at the odds of `_SURPRISE`.
        self._scatter = math.exp(math.sqrt(4 * _SURPRISE * (1 + real) / window))
        self._frequencies = np.full(slots, np.nan)
        self._noise = np.zeros(slots)
        """The variance of each tone's slope."""
        self._means = np.zeros(slots, complex)
        """Of each amplitude's conjugate times its slope."""
        self._powers = np.zeros(slots)
        self._rss = np.zeros(1)
        self._still = 0
        """For how many windows the tones have held still, or 0 if there is no watch."""
        self._rest = 0
        """The samples until the next refit."""
        self._hinted = False

    def rests(self, samples: Array) -> bool:
        """Whether the frequencies in use will do for this window, the next one shown."""
        self._still = self._still + 1 if self._still and self._holds(samples) else 0
        self._rest = max(self._rest - self._stride, 0)
        return self._still > 0 and self._rest > 0 and not self._hinted

    def refitted(self, samples: Array, frequencies: Floats, may_begin: bool) -> None:
        moved = np.abs(frequencies - self._frequencies) * self._window > _FARTHEST
        if (moved | (np.isnan(frequencies) != np.isnan(self._frequencies))).any():
            self._still = 0
        if may_begin and not self._still and not np.isnan(samples).any():
            self._begin(samples, frequencies)
        # Noise that gave a hint has also pulled this refit aside, so it is not kept for long.
        longest = self._window // 2 if self._hinted else _LONGEST_REST * self._window
        self._rest = min(self._still // _STILL_PER_REST * self._stride, longest)
        self._hinted = False

    def end(self) -> None:
        self._still = 0

    def _begin(self, samples: Array, frequencies: Floats) -> None:
        window = self._window
        self._frequencies[:] = frequencies
        self._prepare()
        residual = samples - self._design @ (self._solver @ samples)
        power = squared(np.fft.fft(residual, norm="ortho"))
        reach = min(_NEIGHBOURHOOD, window // 8)
        bins = np.rint(np.nan_to_num(frequencies) * window).astype(int)
        near = power[(bins[:, None] + np.arange(-reach, reach + 1)) % window]
        local = np.sort(near)[:, reach] / math.log(2)
        # Too low a level only ends a rest early, so no allowance is made for close tones either.
        self._noise[:] = np.minimum(_QUIETER * local, power.mean()) / window + _TINY
        self._rss[0] = power.sum()
        self._means[:] = 0
        self._powers[:] = 0
        self._still = 1

    def _prepare(self) -> None:
        """The columns are the tones, their slopes and, for real data, their images and a mean."""
        window = self._window
        times = np.arange(window) - (window - 1) / 2
        tones = np.nan_to_num(np.exp(2j * np.pi * np.outer(times, self._frequencies)))
        design = np.hstack([tones, tones * (times / times.std())[:, None]])
        if self._real:
            design = np.hstack([design, design.conj(), np.ones((window, 1))])
        adjoint = design.conj().T
        gram = adjoint @ design + _JITTER * window * np.eye(len(adjoint))
        self._design = design
        self._solver = np.linalg.solve(gram, adjoint)

    def _holds(self, samples: Array) -> bool:
        coefficients = self._solver @ samples
        residual = samples - self._design @ coefficients
        rss = np.vdot(residual, residual).real
        before = self._rss.item()
        # A missing sample fails this too.
        if not before / self._scatter <= rss <= before * self._scatter:
            return False
        if self._finding:
            peak = squared(np.fft.fft(residual, 2 * self._window, norm="ortho")).max()
            if 2 * peak > rss / self._window * (math.log(self._window) + _SURPRISE / 2):
                return False
        slots = len(self._frequencies)
        amplitudes = coefficients[:slots]
        slopes = coefficients[slots : 2 * slots]
        offsets = self._means.imag / (self._powers + self._noise)
        changes = slopes - 1j * offsets * amplitudes
        if (squared(changes) > _SURPRISE * self._noise).any():
            return False
        turning = (changes * np.exp(-1j * np.angle(amplitudes))).imag
        self._hinted = bool((turning**2 > (_HINT + math.log(slots)) * self._noise).any())
        self._means += (amplitudes.conj() * slopes - self._means) / self._still
        self._powers += (squared(amplitudes) - self._powers) / self._still
        return True

    def _arrays(self) -> dict[str, Array]:
        return {
            "frequencies": self._frequencies,
            "noise": self._noise,
            "means": self._means,
            "powers": self._powers,
            "rss": self._rss,
        }

    def get_state(self) -> State:
        return {**self._arrays(), "still": self._still, "rest": self._rest}

    def set_state(self, state: State) -> None:
        for name, array in self._arrays().items():
            restore(array, state[name], name)
        self._still = checks.whole("still", state["still"], least=0)
        self._rest = checks.whole("rest", state["rest"], least=0)
        if self._still:
            self._prepare()
