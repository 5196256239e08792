"""Full, evenly spaced windows: their spectra, from sliding sums or from the samples."""

from collections.abc import Iterator
from itertools import product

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
from streamreg._simd.jit import abs2, bare, kernel, lean_kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import Spectrum
from streamreg.tracker.basis import Basis
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.residuals import correlation_of, moments
from streamreg.tracker.sliding import ENERGY, EXTRA, FIRST, LAG, LAST, PEAK, SlidingSums, project
from streamreg.tracker.tones import columns
from streamreg.tracker.windows import Windows

_TRUST = 1e-6  # r0 from sliding sums keeps 9 digits while it is this much of what was subtracted
_DIRECT_COST = 6  # a sliding step costs about as much as this many samples of a direct fit


class RegularWindows:
    def __init__(self, model: Model, channels: int, penalty: float | str) -> None:
        self._model = model
        self._basis = Basis(model)
        self.sums = SlidingSums(model, self._basis, channels)
        # Sums of A^H y lose a digit of b for each digit of the condition number.
        singular = self._basis.singular
        least = singular[singular > 0].min(initial=np.inf) ** 2 / model.window
        self.slides = not self._basis.perfect and bool(
            least > 1e-14 and (isinstance(penalty, str) or least + penalty / model.window > 1e-7)
        )
        basis = self._basis
        loaded = lasting_cells(2 * self.sums.tones)
        self._fixed = (
            basis.from_sums, basis.from_tones, basis.growth,
            basis.lag_form[: None if model.error_bars else 0], model.window, loaded,
            recast(loaded, model.dtype), lasting_cells(2 * len(basis.lag_form), model.dtype),
        )  # fmt: skip
        self._make_room(0)

    def _make_room(self, lanes: int) -> None:
        model = self._model
        basis = self._basis
        n = self._model.columns
        spectrum = Spectrum(
            basis.singular[None],
            np.array([float(model.window - model.real)]),
            aligned(1 if model.real else 2, n, lanes),
            aligned(n + 1, lanes),
        )
        self._windows = Windows(
            spectrum, basis.readout, lanes, basis.turn, np.zeros(lanes), np.zeros((2, lanes)),
            np.array([float(model.window)]),
        )  # fmt: skip
        self._outputs = (*spectrum[2:], self._windows.level, self._windows.correlation)
        padded = lanes + 2 * WIDTH - lanes % WIDTH
        tones = self.sums.tones
        self._sums = aligned(2 * tones + EXTRA, padded)
        self._fits = aligned(2 * tones, padded)
        self._doubtful = np.empty(lanes, np.int64)

    def factor(self, history: History, channels: Ints, ends: Ints) -> Windows:
        """The result holds until the next call."""
        model = self._model
        basis = self._basis
        lanes = len(ends) * len(channels)
        if lanes != self._windows.period:
            self._make_room(lanes)
        span = ends.item(-1) - ends.item(0)
        if self.slides and len(ends) * model.window >= _DIRECT_COST * span:
            referred = self.sums.over(history, channels, ends, self._sums, self._fits)
            found = _from_sums(
                *self._fixed, self._sums, self._fits, referred, *self._outputs, self._doubtful
            )
            if not found:
                return self._windows
            doubtful = self._doubtful[:found]
            # A channel that ends in doubt may do better with a new fit taken out.
            self.sums.restart(channels[doubtful[(doubtful + 1) % len(ends) == 0] // len(ends)])
        else:
            doubtful = np.arange(lanes)
        _from_samples(
            history.samples, history.offset, channels, ends, doubtful, basis.left, basis.perfect,
            model.error_bars, *self._outputs,
        )  # fmt: skip
        return self._windows

    def rows(self, history: History, channels: Ints, ends: Ints) -> Iterator[Rows]:
        """For the rules that hold rows out: the one design, with the lanes' windows as targets."""
        model = self._model
        design = columns(model.tones.at(np.arange(model.window)).T, model.real)
        design = np.hstack([np.ones((model.window, int(model.real))), design])
        windows = sliding_window_view(history.samples, model.window, axis=1)
        starts = ends + 1 - model.window - history.offset
        batch = max(2**20 // design.size, 1)
        for channel, first in product(channels.tolist(), range(0, len(ends), batch)):
            targets = windows[channel, starts[first : first + batch]]
            yield Rows(np.hstack([design, targets.T]), int(model.real), len(targets))


@lean_kernel
def _from_sums(
    from_sums: Floats, from_tones: Floats, growth: Floats, lag_form: Array, window: int,
    loaded: Floats, vectors: Array, spare: Array, sums: Floats, fits: Floats, referred: bool,
    projection: Floats, power: Floats, level: Floats, correlation: Floats, doubtful: Ints,
) -> int:  # fmt: skip
    """Fill in every lane. List those where r0 has cancelled, and return how many."""
    size = len(from_sums)
    found = 0
    extra = sums[len(fits) :]
    x = spare[: size + 2]
    mapped = spare[size + 2 :]
    for pack in range(packs_for(len(level))):
        first = pack * WIDTH
        at = first, len(level) - first
        _load_rows(sums, first, loaded)
        multiply(from_sums, vectors, x)
        rest = load(extra, ENERGY, first)
        exposure = packed(0.0)
        for k in range(size):
            rest = rest - abs2(get(x, k))
            exposure = exposure + abs2(get(x, k)) * growth[k]
        peak = load(extra, PEAK, first)
        lagged = _load_complex(extra, LAG, first)
        share = rest / peak
        trusted = ((share > _TRUST) & (share * rest > _TRUST**2 * exposure)) | (
            peak + abs(rest) == 0
        )
        doubt = where(trusted, 0.0, 1.0)
        for lane in range(min(at[1], WIDTH) if some(doubt > 0) else 0):
            doubtful[found] = first + lane
            found += int(doubt[lane])
        put(x, size, _load_complex(extra, FIRST, first))
        put(x, size + 1, _load_complex(extra, LAST, first))
        multiply(lag_form, x, mapped)
        for k in range(len(lag_form)):
            lagged -= get(x, k).conjugate() * get(mapped, k)
        if referred:
            _load_rows(fits, first, loaded)
            multiply(from_tones, vectors, mapped)
        whole = rest
        for k in range(size):
            b = get(x, k) + get(mapped, k) if referred else get(x, k)
            whole += abs2(b)
            if k == projection.shape[1]:
                store(level, at, b.real * window**-0.5)
            else:
                store(power, k, at, abs2(b))
                store(projection, len(projection) - 1, k, at, b.imag)
                store(projection, 0, k, at, b.real)
        store(power, len(power) - 1, at, rest)
        if len(lag_form):
            rho = correlation_of(lagged, rest, whole)
            store(correlation, 0, at, rho.real)
            store(correlation, 1, at, rho.imag)
    return found


@bare
def _load_rows(source: Floats, first: int, out: Floats) -> None:
    for row in range(len(out)):
        put(out, row, load(source, row, first))


@bare
def _load_complex(source: Floats, row: int, first: int) -> complex:
    return complex(load(source, row, first), load(source, row + 1, first))


@kernel
def _from_samples(
    samples: Array, offset: int, channels: Ints, ends: Ints, lanes: Ints, left: Array,
    perfect: bool, correlated: bool,
    projection: Floats, power: Floats, level: Floats, correlation: Floats,
) -> None:  # fmt: skip
    n = projection.shape[1]
    window = left.shape[1] - WIDTH
    b = np.empty(len(left), left.dtype)
    spare = np.empty(window + WIDTH, left.dtype)
    for lane in lanes:
        stop = ends[lane % len(ends)] + 1 - offset
        signal = samples[channels[lane // len(ends)], stop - window : stop]
        origin = project(signal, left, len(left) > n, b, spare).real
        rest, lagged = moments(spare, window)
        if len(left) > n:
            level[lane] = origin + b[n].real * window**-0.5
        whole = rest + window * level[lane] ** 2
        for k in range(n):
            projection[-1, k, lane] = b[k].imag
            projection[0, k, lane] = b[k].real
            power[k, lane] = abs2(b[k])
            whole += power[k, lane]
        power[n, lane] = 0.0 if perfect else rest
        rho = correlation_of(lagged, rest, whole) if correlated else 0j
        correlation[0, lane] = rho.real
        correlation[1, lane] = rho.imag
