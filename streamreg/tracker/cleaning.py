"""The residual: each row's sample less its tones."""

from dataclasses import dataclass

import numpy as np

from streamreg.core import checks
from streamreg.core.estimates import Cleaner, Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.types import Array, Floats
from streamreg.tracker.tones import Tones


def samples_of(estimates: Estimates, chunk: Chunk) -> Array:
    """Each row's own. Rows before the chunk lie in a jump, and have none."""
    places = estimates.index - chunk.start
    samples = np.full(estimates.status.shape, np.nan, chunk.samples.dtype)
    if len(chunk.samples):
        samples[places >= 0] = chunk.samples[places[places >= 0]]
    return samples


@dataclass(frozen=True, eq=False)
class LessTones:
    """The `Cleaner` for tones whose amplitudes are constant over a window."""

    frequencies: Floats
    sample_rate: float
    form: Form

    def __call__(self, estimates: Estimates, samples: Array) -> Array:
        assert estimates.amplitudes is not None
        total = np.zeros(estimates.status.shape, complex)
        for tone in range(len(self.frequencies)):
            total += estimates.amplitudes[..., tone] * self._phasors(estimates, tone)
        return _added(samples, -total.real if self.form.real else -total)

    def _phasors(self, estimates: Estimates, tone: int) -> Array:
        time = estimates.time.reshape(-1, *(1 for _ in self.form.shape))
        if estimates.frequencies is not None:
            return np.exp(2j * np.pi * np.nan_to_num(estimates.frequencies[..., tone]) * time)
        phasors = np.empty((1, len(time)), complex)
        times = estimates.time.copy() if self.form.timed else None
        tones = Tones(self.frequencies[tone, None], self.sample_rate)
        tones.write_columns(estimates.index.copy(), times, phasors, 0)
        return phasors.reshape(time.shape)


def cleaned(estimates: Estimates, samples: Array, cleaner: Cleaner | None, held: bool) -> Estimates:
    """With the residual worked out, and among the arrays if it is to be `held`."""
    arrays = estimates.arrays()
    if "residual" in arrays:
        residual = _added(samples, arrays.pop("residual"))
    else:
        residual = cleaner(estimates, samples) if cleaner else samples
    if held:
        return Estimates.of(arrays | {"residual": residual}).labelled(estimates.layout)
    return Estimates.of(arrays).labelled(estimates.layout).cleaned_by(None, residual)


def _added(samples: Array, change: Array) -> Array:
    """A sample whose window is empty stays as it is."""
    return np.where(checks.present(samples), samples, np.nan) + np.nan_to_num(change)
