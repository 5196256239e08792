"""Full, evenly spaced windows of a model with shapes: all that have one colour share a basis."""

import numpy as np

from streamreg.core.types import Floats, Ints
from streamreg.linalg.spectrum import from_planes
from streamreg.tracker.basis import Basis
from streamreg.tracker.dense import DenseBases, Projected, Tables
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.placed import PlacedWindows, Placement, latest
from streamreg.tracker.regular import RegularWindows
from streamreg.tracker.shaping import Shaping
from streamreg.tracker.terms import Instants
from streamreg.tracker.windows import Windows


def inflations(model: Model) -> Floats:
    """Of each tone's variance in a full window, by the other columns."""
    if not any(shape.placed for shape in model.shapes):
        return Basis(model).inflation
    shaping = Shaping(model)
    placement = _full(shaping, model.window)
    rows = np.moveaxis(placement.rows(), 0, -1)
    tables = Tables(rows, rows, placement.present, np.ones(len(shaping.owners)))
    found: Floats = DenseBases(shaping, tables).inflations[0]
    return found


def _full(shaping: Shaping, length: int) -> Placement:
    """Of the window that ends at sample `length − 1`."""
    at = Instants(np.arange(length)[None], None, length // 2)
    return Placement(shaping, at, np.ones((1, shaping.model.window), bool))


class SharedWindows:
    """Where no shape is placed, the `plain` model's coordinates are only turned into these."""

    def __init__(
        self, shaping: Shaping, placed: PlacedWindows, plain: RegularWindows | None
    ) -> None:
        model = shaping.model
        self._window = model.window
        self._plain = plain
        self.placed = placed
        self._coloured = placed.coloured
        placement = _full(shaping, placed.length)
        tables, _ = placed.tables(placement, np.zeros((1, 1, placed.length), model.dtype))
        self._bases = bases = DenseBases(shaping, tables)
        end = Instants(np.array([placed.length - 1]), None, placed.length // 2)
        self._weights = bases.outputs(placed.outputs(placement, end, model.steps))
        self._turn = shaping.solved.tones.at(end.indices)[:, 0].conj()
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
