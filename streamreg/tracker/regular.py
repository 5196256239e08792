"""Full, evenly spaced windows: their spectra, from sliding sums or from the samples."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg._simd import (
    WIDTH,
    aligned,
    get,
    lasting_cells,
    load,
    multiply,
    packed,
    packs_for,
    put,
    recast,
    some,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, kernel, plain
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import Spectrum, planes
from streamreg.tracker.basis import Basis
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.residuals import correlate, correlation_of, moments, project
from streamreg.tracker.sliding import ENERGY, EXTRA, FIRST, LAG, LAST, PEAK, SlidingSums, Sums
from streamreg.tracker.windows import Outputs, Windows, nothing_carried

_TRUST = 1e-6  # r0 from sliding sums keeps 9 digits while it is this much of what was subtracted
_SCRATCHES = 8  # a long call alternates between a few sizes of tile
_DIRECT_COST = 6  # a sliding step costs about as much as this many samples of a direct fit


class _Lanes(NamedTuple):
    """The arrays of `Windows` that differ from lane to lane."""

    projection: Floats
    power: Floats
    correlation: Floats


class _SumMaps(NamedTuple):
    from_sums: Floats
    from_references: Floats
    growth: Floats
    lag_form: Floats
    """Its real part's rows, and then any imaginary part's. Empty without error bars."""
    loaded: Floats
    """Cells for the planes of a pack of sums."""
    vectors: Array
    """The same cells, in the type of the samples."""
    spare: Array
    """Cells for three vectors of the lag form."""


class _Projector(NamedTuple):
    left: Array
    of_constant: Array
    centred: bool
    perfect: bool
    correlated: bool
    """Whether the residual's correlation is wanted."""


class _Samples(NamedTuple):
    values: Array
    channels: Ints
    stops: Ints
    """Where each window stops, along the last axis of `values`."""


class Scratch(NamedTuple):
    """Views of one scratch memory, for some number of lanes."""

    windows: Windows
    lanes: _Lanes
    sums: Any
    doubtful: Ints


class RegularWindows:
    def __init__(self, model: Model, channels: int, penalty: float | str, error_bars: bool) -> None:
        self._model = model
        self.basis = basis = Basis(model)
        # Sums of A^H y lose a digit of b for each digit of the condition number.
        least = basis.singular[basis.singular > 0].min(initial=np.inf) ** 2 / model.window
        stable = least > 1e-14 and (
            isinstance(penalty, str) or least + penalty / model.window > 1e-7
        )
        self.sums = None
        if stable and not basis.perfect and not model.has_origin:
            self.sums = SlidingSums(model, basis, channels)
            loaded = lasting_cells(2 * self.sums.tones)
            self.maps = _SumMaps(
                from_sums=self.sums.from_sums,
                from_references=self.sums.from_references,
                growth=basis.growth,
                lag_form=np.vstack([*planes(basis.lag_form)])[: None if error_bars else 0],
                loaded=loaded,
                vectors=recast(loaded, model.dtype),
                spare=lasting_cells(3 * len(basis.lag_form), model.dtype),
            )
            self._maps = plain(self.maps)
        self.terms = basis.left[model.penalised :], np.zeros(model.free, model.dtype)
        """Their rows of U, and room for their coordinates."""
        of_constant = basis.of_constant.astype(model.dtype)
        self._projector = plain(
            _Projector(basis.left, of_constant, model.free > 0, basis.perfect, error_bars)
        )
        self._memory: dict[str, Floats] = {}
        self._scratches: dict[int, Scratch] = {}

    def _array(self, name: str, *shape: int) -> Floats:
        """In memory that is used again, since fresh pages cost more than filling them does."""
        size = math.prod(shape)
        if name not in self._memory or len(self._memory[name]) < size:
            self._memory[name] = aligned(size)
        return self._memory[name][:size].reshape(shape)

    def scratch(self, lanes: int) -> Scratch:
        model = self._model
        basis = self.basis
        spectrum = Spectrum(
            singular=basis.singular[None],
            samples=np.array([float(model.window - model.free)]),
            projection=self._array("projection", 1 if model.real else 2, model.width, lanes),
            power=self._array("power", model.penalised + 1, lanes),
        )
        windows = Windows(
            spectrum=spectrum,
            readout=basis.readout,
            outputs=Outputs(basis.weights[None], max(lanes, 1), nothing_carried(model.dtype)),
            period=lanes,
            turn=basis.turn,
            correlation=np.zeros((2, lanes)),
            counts=np.array([float(model.window)]),
            inflation=basis.inflation.max(keepdims=True),
        )
        filled = _Lanes(spectrum.projection, spectrum.power, windows.correlation)
        sums = None
        if self.sums:
            padded = lanes + 2 * WIDTH - lanes % WIDTH
            height = 2 * self.sums.tones
            totals = self._array("sums", height + EXTRA, padded)
            sums = Sums(totals, self._array("references", height, padded))
        return Scratch(windows, filled, sums, np.empty(lanes, np.int64))

    def slides(self, ends: Ints) -> bool:
        """Whether these windows lie close enough for sliding sums to pay."""
        return bool(len(ends) * self._model.window >= _DIRECT_COST * (ends.item(-1) - ends.item(0)))

    def factor(self, history: History, channels: Ints, ends: Ints) -> Windows:
        """Of the whitened samples. The result holds until the next call."""
        lanes = len(ends) * len(channels)
        if lanes not in self._scratches:
            if len(self._scratches) == _SCRATCHES:
                self._scratches.clear()
            self._scratches[lanes] = self.scratch(lanes)
        windows, filled, sums, doubtful = self._scratches[lanes]
        self._projection = windows.spectrum.projection
        if self.sums and self.slides(ends):
            referred = self.sums.over(history, channels, ends, plain(sums))
            found = from_sums(self._maps, plain(sums), referred, plain(filled), doubtful)
            if not found:
                return windows
            doubtful = doubtful[:found]
            # A channel that ends in doubt may do better with a new reference.
            self.sums.restart(channels[doubtful[(doubtful + 1) % len(ends) == 0] // len(ends)])
        else:
            doubtful = np.arange(lanes)
        samples = plain(_Samples(history.whitened, channels, ends + (1 - history.offset)))
        _from_samples(self._projector, samples, doubtful, plain(filled))
        return windows

    def refit_terms(self, history: History, channels: Ints, ends: Ints, coloured: Array) -> None:
        """Take the unpenalised coordinates of `coloured` channels from the samples themselves.

        A whitening filter leaves next to nothing of a mean or a trend.
        """
        model = self._model
        if model.free:
            windows = history.filled, channels, ends - history.offset
            project_terms(self.terms, windows, coloured, self._projection)

    def rows(self, history: History, channels: Ints, ends: Ints) -> Iterator[Rows]:
        """For the rules that hold rows out: the one design, with the lanes' windows as targets."""
        model = self._model
        design = self.basis.rows(np.arange(model.window)).T
        windows = sliding_window_view(history.whitened, model.window, axis=1)
        starts = ends + 1 - model.window - history.offset
        batch = max(2**20 // design.size, 1)
        for channel, first in product(channels.tolist(), range(0, len(ends), batch)):
            targets = windows[channel, starts[first : first + batch]]
            yield Rows(np.hstack([design, targets.T]), model.free, len(targets))


@stage
def from_sums(maps: _SumMaps, sums: Sums, referred: bool, out: _Lanes, doubtful: Ints) -> int:
    """Fill in every lane. List those where r0 has cancelled, and return how many."""
    size = len(maps.from_sums)
    n = len(out.power) - 1
    lanes = len(doubtful)
    found = 0
    extra = sums.planes[len(sums.references) :]
    x = maps.spare[: size + 2]
    mapped = maps.spare[size + 2 :]
    for pack in range(packs_for(lanes)):
        first = pack * WIDTH
        at = first, lanes - first
        _load_rows(sums.planes, first, maps.loaded)
        multiply(maps.from_sums, maps.vectors, x)
        rest = load(extra, ENERGY, first)
        exposure = packed(0.0)
        for k in range(size):
            rest = rest - abs2(get(x, k))
            exposure = exposure + abs2(get(x, k)) * maps.growth[k]
        peak = load(extra, PEAK, first)
        share = rest / peak
        trusted = (share > _TRUST) & (share * rest > _TRUST**2 * exposure)
        doubt = where(trusted | (peak + abs(rest) == 0), 0.0, 1.0)
        for lane in range(min(at[1], WIDTH) if some(doubt > 0) else 0):
            doubtful[found] = first + lane
            found += int(doubt[lane])
        lagged = _load_complex(extra, LAG, first)
        put(x, size, _load_complex(extra, FIRST, first))
        put(x, size + 1, _load_complex(extra, LAST, first))
        multiply(maps.lag_form, x, mapped)
        for k in range(min(len(maps.lag_form), len(x))):
            imaginary = get(mapped, len(x) + k) if len(maps.lag_form) > len(x) else 0.0
            lagged -= get(x, k).conjugate() * (get(mapped, k) + 1j * imaginary)
        if referred:
            _load_rows(sums.references, first, maps.loaded)
            multiply(maps.from_references, maps.vectors, mapped)
        whole = rest
        for k in range(size):
            b = get(x, k) + get(mapped, k) if referred else get(x, k)
            whole += abs2(b)
            store(out.power, min(k, n), at, abs2(b))
            store(out.projection, len(out.projection) - 1, k, at, b.imag)
            store(out.projection, 0, k, at, b.real)
        store(out.power, n, at, rest)
        if len(maps.lag_form):
            rho = correlation_of(lagged, rest, whole)
            store(out.correlation, 0, at, rho.real)
            store(out.correlation, 1, at, rho.imag)
    return found


@bare
def _load_rows(source: Floats, first: int, out: Floats) -> None:
    for row in range(len(out)):
        put(out, row, load(source, row, first))


@bare
def _load_complex(source: Floats, row: int, first: int) -> complex:
    return complex(load(source, row, first), load(source, row + 1, first))


@bare
def _put_coordinate(projection: Floats, k: int, lane: int, value: complex) -> None:
    projection[-1, k, lane] = value.imag
    projection[0, k, lane] = value.real


@kernel
def _from_samples(projector: _Projector, samples: _Samples, lanes: Ints, out: _Lanes) -> None:
    left = projector.left
    n = len(out.power) - 1
    window = left.shape[1] - WIDTH
    b = np.empty(len(left), left.dtype)
    spare = np.empty(window + WIDTH, left.dtype)
    for lane in lanes:
        slot, row = divmod(lane, len(samples.stops))
        stop = samples.stops[row]
        values = samples.values[samples.channels[slot], stop - window : stop]
        level = project(values, left, projector.centred, b, spare)
        rest, lagged = moments(spare, window)
        whole = rest
        for k in range(len(b)):
            coordinate = b[k] + level * projector.of_constant[k]
            _put_coordinate(out.projection, k, lane, coordinate)
            out.power[min(k, n), lane] = abs2(coordinate)
            whole += abs2(coordinate)
        out.power[n, lane] = 0.0 if projector.perfect else rest
        rho = correlation_of(lagged, rest, whole) if projector.correlated else 0j
        out.correlation[0, lane] = rho.real
        out.correlation[1, lane] = rho.imag


@stage
def project_terms(
    terms: tuple[Array, Array], windows: tuple[Array, Ints, Ints], wanted: Array, projection: Floats
) -> None:
    """Fill in the last coordinates of the `wanted` channels' lanes. A lone mean's sum slides.

    `windows` are the samples, the channels, and the places of the windows' last samples.
    """
    left, b = terms
    samples, channels, ends = windows
    window = left.shape[1] - WIDTH
    n = projection.shape[1] - len(left)
    weight = left[0, 0].conjugate()
    for slot, channel in enumerate(channels):
        values = samples[channel]
        peak = 0.0
        for row in range(len(ends) if wanted[channel] else 0):
            end = ends[row]
            slides = len(left) == 1 and row > 0 and WIDTH * (end - ends[row - 1]) <= window
            if slides:
                mean = b[0]
                for t in range(ends[row - 1] + 1, end + 1):
                    mean += (values[t] - values[t - window]) * weight
                    peak = max(peak, abs2(mean))
                b[0] = mean
            if not slides or peak > 1e8 * (abs2(b[0]) + abs2(values[end])):
                correlate(values[end + 1 - window : end + 1], left, b)
                peak = abs2(b[0])
            for k in range(len(b)):
                _put_coordinate(projection, n + k, slot * len(ends) + row, b[k])
