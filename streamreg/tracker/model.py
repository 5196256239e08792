"""The model of one window: `y = F c + A s + e`.

F holds the unpenalised columns, which are the *terms'*. A holds the penalised ones, which are the
tones', and which *shapes* may change. A row has weight 0 where its sample is NaN in the `History`,
and e has the `Colours` that the `Screen` has learnt.
"""

from collections.abc import Sequence

import numpy as np

from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.shapes import Shape
from streamreg.tracker.terms import Instants, Term
from streamreg.tracker.tones import Tones

_MODULATED = 256  # rows at a time, so that they stay in the cache


class Model:
    """In an array of *rows* `[F A]`, the first axis runs over the columns.

    For real data each tone has its cosine and then minus its sine, for Re s and Im s.
    """

    def __init__(
        self,
        tones: Tones,
        terms: Sequence[Term],
        window: int,
        horizons: list[int],
        real: bool,
        shapes: Sequence[Shape] = (),
    ) -> None:
        """The rows have the shapes' modulations. `Shaping` applies all else that those change."""
        self.tones = tones
        self.terms = terms
        self.shapes = shapes
        self._modulations = [shape.modulation for shape in shapes if shape.modulation]
        self.window = window
        self.real = real
        self.dtype = np.dtype(float if real else complex)
        self.free = sum(term.size for term in terms)
        """How many columns are unpenalised. If any is, the first is the mean's."""
        self.penalised = len(tones) * (2 if real else 1)
        self.width = self.free + self.penalised
        self.has_origin = not all(term.constant for term in terms)
        """Whether columns depend on `Instants.origin`."""
        self.horizons = len(horizons)
        self.lead = max(*horizons, 1)
        """How far ahead forecasts are scored."""
        steps = horizons if self.lead in horizons else [*horizons, self.lead]
        self.steps = np.array(steps)
        """The horizons, and then `lead` if it is not one."""
        self.scored = steps.index(self.lead)
        anywhere = Instants(np.zeros(1, np.int64), None, 0)
        self.readings = list({name: None for term in terms for name in term.readings(anywhere)})
        """The fields of `Estimates` that the terms give."""
        if shapes:
            # The amplitudes alone no longer give it. The estimator adds the row's sample.
            self.readings.append("residual")

    def with_frequencies(self, frequencies: Floats) -> "Model":
        """The same, but for its tones. Its shapes' modulations are repeated to match."""
        if np.array_equal(frequencies, self.tones.frequencies):
            return self
        tones = Tones(frequencies, self.tones.sample_rate)
        horizons = self.steps[: self.horizons].tolist()
        return Model(tones, self.terms, self.window, horizons, self.real, self.shapes)

    def rows(self, at: Instants) -> Array:
        rows = np.empty((self.width, len(at.indices)), self.dtype)
        self.write_rows(at, rows, 0)
        return rows

    def write_rows(self, at: Instants, out: Array, start: int) -> None:
        """Into `out[:, start:]`."""
        if self.terms:
            out[: self.free, start : start + len(at.indices)] = self._term_columns(at, 0)
        self.tones.write_columns(at.indices, at.times, out[self.free :], start)
        for first in range(0, len(at.indices) if self._modulations else 0, _MODULATED):
            part = slice(first, first + _MODULATED)
            some = Instants(at.indices[part], None if at.times is None else at.times[part], 0)
            tones = out[self.free :, start : start + len(at.indices)][:, part]
            tones[:] = self.turned(tones, self._factors(some, np.zeros(1, np.int64))[:, 0])

    def _factors(self, at: Instants, steps: Ints) -> Array:
        """What multiplies each tone so many steps after each instant: (tones, steps, instants)."""
        rate = self.tones.sample_rate
        factors = self.tones.at(steps)[..., None]
        for modulation in self._modulations:
            times = (at.indices / rate if at.times is None else at.times) + steps[:, None] / rate
            slow = modulation(times.ravel()).reshape(-1, *times.shape)
            repeated = factors.reshape(-1, len(slow), *factors.shape[1:])
            factors = (repeated * slow).reshape(len(self.tones), *times.shape)
        return factors

    def outputs(self, at: Instants, steps: Ints) -> Array:
        """The rows so many steps after each instant, and then the readings' rows.

        As (width, outputs, instants).
        """
        shape = self.width, len(steps) + len(self.readings), len(at.indices)
        outputs = np.zeros(shape, self.dtype)
        tones = np.empty((self.penalised, len(at.indices)), self.dtype)
        self.tones.write_columns(at.indices, at.times, tones, 0)
        outputs[self.free :, : len(steps)] = self.turned(tones[:, None], self._factors(at, steps))
        if self.shapes:
            outputs[self.free :, -1] = -self.rows(at)[self.free :]
        if self.terms:
            for place, step in enumerate(steps.tolist()):
                outputs[: self.free, place] = self._term_columns(at, step)
        first = 0
        for term in self.terms:
            for name, weights in term.readings(at).items():
                outputs[first : first + term.size, len(steps) + self.readings.index(name)] = weights
            first += term.size
        return outputs

    def turned(self, columns: Array, factors: Array) -> Array:
        """The penalised columns, with each tone's phasors multiplied by its complex factors."""
        if not self.real:
            product: Array = columns * factors
            return product
        cosines = columns[::2] * factors.real + columns[1::2] * factors.imag
        turned = np.empty((len(columns), *cosines.shape[1:]))
        turned[::2] = cosines
        turned[1::2] = columns[1::2] * factors.real - columns[::2] * factors.imag
        return turned

    def _term_columns(self, at: Instants, ahead: int) -> Array:
        return np.concatenate([term.columns(at, ahead) for term in self.terms])
