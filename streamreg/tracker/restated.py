"""Irregular windows under a prior: their triangular factors are restated in its variables."""

from collections.abc import Iterator

import numpy as np

from streamreg._simd import by_planes
from streamreg.core.types import Array
from streamreg.linalg.projection import Rows
from streamreg.tracker.cores import Level
from streamreg.tracker.design import Design
from streamreg.tracker.factored import Fits, Wanted, read
from streamreg.tracker.grams import Grams
from streamreg.tracker.irregular import IrregularWindows, Tile
from streamreg.tracker.noise.whitened import WhitenedRows
from streamreg.tracker.placed import PlacedWindows
from streamreg.tracker.shaping import Shaping, as_real, from_cells, to_cells
from streamreg.tracker.windows import Readout, Windows


class RestatedWindows(IrregularWindows):
    """For shapes that are not placed, so that overlapping windows still share their cores."""

    _factors = Grams

    def __init__(self, shaping: Shaping, design: Design, whitening: WhitenedRows | None) -> None:
        super().__init__(shaping.model, design, whitening)
        self._shaping = shaping
        self._placed = PlacedWindows(shaping, design, whitening)

    def rows(self, tile: Tile) -> Iterator[Rows]:
        return self._placed.rows(tile)

    def _read(self, level: Level, wanted: Wanted, fitted: bool) -> tuple[Windows, Fits]:
        model = self._model
        shaping = self._shaping
        bases = wanted.rows.shape[2]
        tones = slice(model.free, model.width)
        factors = by_planes(level.factors)[:, tones, tones]
        energies = np.einsum("pijkl,pijkl->plj", factors, factors).reshape(-1, model.penalised)
        if shaping.has_prior:
            self._restate(level.factors)
            if wanted.terms is not level.factors:
                self._restate(wanted.terms)
            rows = wanted.rows.copy()
            rows[tones] = np.tensordot(shaping.root.T, rows[tones], 1)
            wanted = wanted._replace(rows=rows)
        windows, fits = read(model, level, wanted, fitted)
        fits.coefficients[:, tones] = fits.coefficients[:, tones] @ shaping.root.T
        readout = shaping.readout(from_cells(windows.readout.right, bases))
        singular = windows.spectrum.singular[:bases]
        inflations = shaping.inflation(readout.spreads, singular, energies[:bases])
        windows.inflation.reshape(-1, bases)[:] = inflations.max(axis=1)
        return windows._replace(readout=Readout(*map(to_cells, readout))), fits

    def _restate(self, factors: Array) -> None:
        """Multiply the tones' columns by the prior's root, in cells."""
        model = self._model
        planes = by_planes(factors)[:, :, model.free : model.width]
        flat = planes.reshape(*planes.shape[:2], -1, planes.shape[-1])
        root = self._shaping.root.T
        planes[...] = ((root if model.real else as_real(root)) @ flat).reshape(planes.shape)
