"""Full, evenly spaced windows of a model with shapes: all that have one colour share a basis."""

import numpy as np

from streamreg.core.types import Ints
from streamreg.linalg.spectrum import from_planes
from streamreg.tracker.dense import DenseBases, Projected
from streamreg.tracker.history import History
from streamreg.tracker.placed import PlacedWindows, Placement, latest
from streamreg.tracker.regular import RegularWindows
from streamreg.tracker.shaping import Shaping
from streamreg.tracker.terms import Instants
from streamreg.tracker.windows import Windows


class SharedWindows:
    """Where no shape is placed, the `plain` model's coordinates are only turned into these."""

    def __init__(
        self, shaping: Shaping, placed: PlacedWindows, plain: RegularWindows | None
    ) -> None:
        model = shaping.model
        self._window = model.window
        self._plain = plain
        self._coloured = placed.coloured
        index = np.arange(placed.length)
        origin = placed.length // 2
        full = np.ones((1, model.window), bool)
        placement = Placement(shaping, Instants(index[None], None, origin), full)
        tables, _ = placed.tables(placement, np.zeros((1, 1, placed.length), model.dtype))
        self._bases = bases = DenseBases(shaping, tables)
        rows = placed.outputs(placement, Instants(index[-1:], None, origin), model.steps)
        self._weights = bases.outputs(rows)
        self._turn = shaping.solved.tones.at(index[-1:])[:, 0].conj()
        if plain:
            left = np.hstack([bases.left[0], bases.terms[0]])
            self._from_plain = (plain.basis.left[:, : model.window] @ left.conj()).T

    def factor(self, history: History, channels: Ints, ends: Ints, correlated: bool) -> Windows:
        if self._plain:
            projected = self._turned(self._plain, history, channels, ends)
        else:
            stops = ends + 1 - history.offset
            shape = 1, -1, self._window
            raw = whitened = latest(history.samples, channels, stops, self._window).reshape(shape)
            if self._coloured:
                whitened = latest(history.whitened, channels, stops, self._window).reshape(shape)
            projected = self._bases.project(raw, whitened, correlated)
        return self._bases.shared(projected, self._weights, self._turn)

    def _turned(
        self, plain: RegularWindows, history: History, channels: Ints, ends: Ints
    ) -> Projected:
        windows = plain.factor(history, channels, ends)
        if self._coloured:
            plain.refit_terms(history, channels, ends, np.ones(len(history.samples)))
        spectrum = windows.spectrum
        coordinates = self._from_plain @ from_planes(spectrum.projection)
        return Projected(coordinates, spectrum.power[-1], windows.correlation)
