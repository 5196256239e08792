"""The model of one window: `y = F c + A s + e`.

F holds the unpenalised columns, which are the *terms'*. A holds the penalised ones, which are the
tones'. A row has weight 0 where its sample is NaN in the `History`, and e has the `Colours` that
the `Screen` has learnt.
"""

from collections.abc import Sequence

import numpy as np

from streamreg.core.types import Array, Ints
from streamreg.tracker.terms import Instants, Term
from streamreg.tracker.tones import Tones


class Model:
    """In an array of *rows* `[F A]`, the first axis runs over the columns.

    For real data each tone has its cosine and then minus its sine, for Re s and Im s.
    """

    def __init__(
        self, tones: Tones, terms: Sequence[Term], window: int, horizons: list[int], real: bool
    ) -> None:
        self.tones = tones
        self.terms = terms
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

    def rows(self, at: Instants) -> Array:
        rows = np.empty((self.width, len(at.indices)), self.dtype)
        self.write_rows(at, rows, 0)
        return rows

    def write_rows(self, at: Instants, out: Array, start: int) -> None:
        """Into `out[:, start:]`."""
        if self.terms:
            out[: self.free, start : start + len(at.indices)] = self._term_columns(at, 0)
        self.tones.write_columns(at.indices, at.times, out[self.free :], start)

    def outputs(self, at: Instants, steps: Ints) -> Array:
        """The rows so many steps after each instant, and then the readings' rows.

        As (width, outputs, instants).
        """
        shape = self.width, len(steps) + len(self.readings), len(at.indices)
        outputs = np.zeros(shape, self.dtype)
        tones = self.rows(at)[self.free :, None]
        outputs[self.free :, : len(steps)] = self.turned(tones, self.tones.at(steps)[..., None])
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
        phasors = (columns[::2] - 1j * columns[1::2]) * factors
        return np.stack([phasors.real, -phasors.imag], axis=1).reshape(-1, *phasors.shape[1:])

    def _term_columns(self, at: Instants, ahead: int) -> Array:
        return np.concatenate([term.columns(at, ahead) for term in self.terms])
