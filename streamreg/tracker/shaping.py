"""What a model's shapes come to, together."""

import math

import numpy as np

from streamreg._simd import WIDTH, aligned, by_planes
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import from_planes, squared
from streamreg.tracker.colours import Colours, Corrections
from streamreg.tracker.model import Model
from streamreg.tracker.noise.carry import correct, no_corrections
from streamreg.tracker.noise.screen import longest_span
from streamreg.tracker.windows import Readout

_WIDE_BAND = 1.4  # cycles per window
_ALLOWED = 3.0  # times the noise's variance, before correlated residuals are a misfit
_MARGIN = 1.25  # on a noise level that is read from a short filter, beside the band that it is for


class Shaping:
    def __init__(self, model: Model) -> None:
        self.model = model
        shapes = model.shapes
        self.placed = any(shape.placed for shape in shapes)
        self.invariant = all(shape.invariant for shape in shapes)
        self.copies = math.prod(shape.copies for shape in shapes)
        self._band = sum(shape.bandwidth for shape in shapes) / model.window
        self.owners = np.tile(np.arange(len(model.tones)), self.copies)
        """The tone of each coefficient."""
        self.solved = model.with_frequencies(model.tones.frequencies[self.owners])
        """The model as the solver sees it, with a tone for each coefficient."""
        self.weights = np.ones(model.window)
        root = readout = np.eye(len(self.owners))
        for shape in shapes:
            self.weights = shape.weights(self.weights)
            root = shape.root(root)
            readout = shape.readout(readout)
        self.has_prior = any(shape.states_prior for shape in shapes)
        self.root = self._for_columns(root)
        unshaped = np.linalg.norm(readout, axis=1)
        readout = readout @ root
        self.scales = np.linalg.norm(readout, axis=1)
        """Each value's prior deviation. The solver gives values in those units, all alike to λ."""
        self._readout = self._for_columns(readout / self.scales[:, None])
        self._amplitude_variances = (self.scales / unshaped)[: len(model.tones)] ** 2

    def _for_columns(self, matrix: Array) -> Array:
        """A map of complex coefficients, as one of those of the model's columns."""
        return as_real(matrix) if self.model.real else matrix

    def rows(self, rows: Array, places: Floats) -> Array:
        """The model's rows, as (width, ...), with the shapes' columns in place of the tones'."""
        columns = rows[self.model.free :]
        for shape in self.model.shapes:
            columns = shape.columns(columns, places)
        return np.concatenate([rows[: self.model.free], columns])

    def screened(self) -> Model:
        """A model of constant tones that covers this one's over the screen's span.

        What an envelope follows would otherwise be taken for noise, and be filtered away.
        """
        model = self.model
        spacing = 0.5 / longest_span(model.window)
        count = math.ceil(self._band / spacing)
        # A low order follows only small offsets closely, and tones that lie nearer fit those best.
        spacing *= min(self._band * model.window / _WIDE_BAND, 1)
        beside = spacing * model.tones.sample_rate * np.arange(1, count + 1)
        offsets = np.concatenate([[0], beside, -beside])
        return model.with_frequencies(np.add.outer(offsets, model.tones.frequencies).ravel())

    def no_corrections(self, colours: Colours, steps: int) -> Corrections:
        """As `carry.no_corrections`, with a gain and a ratio for each coefficient."""
        ones = np.ones((len(colours.order), len(self.owners)))
        shared = no_corrections(colours, steps)
        return shared._replace(inverse_gains=ones + 0j, ratios=ones, misfit=colours.misfit.copy())

    def correct(
        self, corrections: Corrections, colours: Colours, channel: int, steps: Array
    ) -> None:
        """As `carry.correct`. A stated prior is on the true amplitudes, not the whitened ones."""
        correct(corrections, colours, channel, steps)
        corrections.misfit[channel] = colours.misfit[channel]
        if colours.ratios.shape[1] < len(self.model.tones):
            # The screen took some tones for noise, so its ratios are not those of the fit.
            corrections.quietest[channel] = 1
            corrections.misfit[channel] = _ALLOWED * colours.variance[channel]
            return
        corrections.ratios[channel] = colours.ratios[channel, self.owners]
        if self._band and corrections.coloured[channel]:
            beside = self._ratios_beside(colours, channel)[self.owners]
            corrections.ratios[channel] = np.maximum(corrections.ratios[channel], beside)
        if self.has_prior:
            # The least of many ratios is low by chance, and would weaken the prior for all tones.
            quietest = min(corrections.quietest[channel] * len(self.model.tones), 1)
            corrections.quietest[channel] = quietest
            corrections.ratios[channel] = np.maximum(corrections.ratios[channel], quietest)
        else:
            corrections.inverse_gains[channel] = colours.inverse_gains[channel, self.owners]

    def _ratios_beside(self, colours: Colours, channel: int) -> Floats:
        """The screen sees no noise in the band that it fits, so that is taken from either side."""
        tones = self.model.tones
        distances = (1.5 * self._band + 1 / self.model.window) * np.array([0, 1, 1.5, 2])
        cycles = tones.frequencies * colours.pace[channel] / tones.sample_rate
        sides = cycles[:, None, None] + distances[:, None] * [-1, 1]
        gains = np.polyval(colours.carry[channel, ::-1], np.exp(-2j * np.pi * sides))
        density = colours.innovation[channel] / np.abs(gains).prod(axis=2).min(axis=1)
        presumed = colours.variance[channel] * squared(colours.inverse_gains[channel, : len(tones)])
        ratios: Floats = _MARGIN * density / presumed
        return ratios

    def by_tone(self, values: Floats) -> Floats:
        """The sums over each coefficient's columns, which the second axis runs over."""
        return values[:, ::2] + values[:, 1::2] if self.model.real else values

    def readout(self, right: Array) -> Readout:
        """From V in the prior's variables, as (bases, n, n). It is not yet in cells."""
        right = self._readout @ np.ascontiguousarray(right)
        return Readout(right, self.by_tone(squared(right)))

    def inflation(self, spreads: Floats, singular: Floats, energies: Floats) -> Floats:
        """As `windows.inflation`, from the energies of the columns, as (bases, n)."""
        tones = len(self.model.tones)
        eigen = singular**2 + 1e-14 * singular[:, :1] ** 2 + 1e-100
        variances = (spreads[:, :tones] / eigen[:, None]).sum(axis=2) * self._amplitude_variances
        each = self.model.penalised / tones
        inflations: Floats = self.by_tone(energies)[:, :tones] * variances / each**2
        return inflations


def as_real(matrix: Array) -> Floats:
    """The same map, of real and imaginary parts in turn."""
    return np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]])


def to_cells(values: Array) -> Array:
    """From an array whose first axis runs over lanes, to (packs, ..., WIDTH)."""
    padded = np.zeros((-(-len(values) // WIDTH) * WIDTH, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    packs = np.moveaxis(padded.reshape(-1, WIDTH, *values.shape[1:]), 1, -1)
    cells = aligned(*packs.shape, dtype=values.dtype)
    if np.iscomplexobj(packs):
        by_planes(cells)[..., 1, :] = packs.imag
    by_planes(cells)[..., 0, :] = packs.real
    return cells


def from_cells(cells: Array, lanes: int) -> Array:
    packs = from_planes(np.moveaxis(by_planes(cells), -2, 0))
    return np.moveaxis(packs, -1, 1).reshape(-1, *cells.shape[1:-1])[:lanes]
