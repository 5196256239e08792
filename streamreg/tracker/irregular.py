"""Windows with missing samples or uneven times: each has a basis, and an SVD, of its own."""

import math
from collections.abc import Iterator

import numpy as np

from streamreg._simd import (
    WIDTH,
    Pack,
    aligned,
    cells,
    cells_as,
    get,
    load,
    multiply,
    packed,
    put,
    store,
    where,
)
from streamreg._simd.jit import abs2, bare, kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.lane_svd import decompose
from streamreg.linalg.projection import NEGLIGIBLE, Rows
from streamreg.linalg.spectrum import ROUNDING, Spectrum
from streamreg.tracker.cores import Cores
from streamreg.tracker.design import Design
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.residuals import correlation_of, moments, subtract_fit
from streamreg.tracker.tones import columns
from streamreg.tracker.windows import Readout, Windows, fill_readout

_LONGEST = 2048  # samples enough to measure a correlation
_AT_SAMPLE_ZERO = np.empty(0, complex)


class IrregularWindows:
    def __init__(self, model: Model, history: History) -> None:
        self._model = model
        self._history = history
        self._design = Design(model.tones, history)
        self._cores, self._late_cores = (Cores(model, history, self._design) for _ in range(2))

    def rows(self, channels: Ints, ends: Ints) -> Iterator[Rows]:
        """Each lane's window in turn, for the rules that hold rows out."""
        model = self._model
        history = self._history
        design = self._design
        design.cover(ends.item(0) + 1 - model.window, ends.item(-1) + 1)
        for channel in channels.tolist():
            for end in ends.tolist():
                index = np.arange(end + 1 - model.window, end + 1)
                samples = history.samples[channel, index - history.offset]
                phasors = design.phasors[:, index - design.offset].T
                ones = np.ones((len(index), int(model.real)))
                table = np.hstack([ones, columns(phasors, model.real), samples[:, None]])
                yield Rows(table[~np.isnan(samples)], int(model.real), 1)

    def factor(self, channels: Ints, ends: Ints, wanted: Ints) -> Windows:
        """`channels` is (groups, targets). A row negative in `wanted` gets no correlation."""
        model = self._model
        history = self._history
        design = self._design
        windows, fits = self._factor(self._cores, channels, ends, ends, model.ahead)
        if model.error_bars:
            _correlate(
                design.phasors, design.offset, history.samples, history.offset, channels.T.ravel(),
                ends, wanted, min(model.window, _LONGEST), fits, windows.correlation,
            )  # fmt: skip
        return windows

    def forecast_late(self, channels: Ints, targets: Ints) -> Windows:
        """The windows `lead` samples before `targets`, with forecasts for the times of those."""
        ahead = np.ones_like(self._model.ahead)
        return self._factor(self._late_cores, channels, targets - self._model.lead, targets, ahead)[
            0
        ]

    def _factor(
        self, cores: Cores, channels: Ints, ends: Ints, origins: Ints, ahead: Array
    ) -> tuple[Windows, Array]:
        model = self._model
        n = self._model.columns
        real = int(self._model.real)
        _, _, factors, tallies = cores.factor(channels, ends)
        period = len(channels) * len(ends)
        packs = len(factors)
        tones = len(model.tones)
        sigmas, right, projected = decompose(factors, real, period)
        lanes = period * channels.shape[1]
        outputs = ahead.shape[1] + real
        spectrum = Spectrum(
            np.empty((lanes, n)),
            np.empty(lanes),
            np.empty((2 - real, n, lanes)),
            np.empty((n + 1, lanes)),
        )
        readout = Readout(
            right,
            aligned(packs, outputs, n, WIDTH, dtype=model.dtype),
            aligned(packs, tones + outputs, n, WIDTH),
        )
        level = np.zeros(lanes)
        counts = np.empty(lanes)
        fits = np.empty((lanes * model.error_bars, tones + 2), complex)
        phasors = self._design.at(
            origins if len(channels) == 1 else np.tile(origins, len(channels))
        )
        _read(
            factors,
            tallies,
            sigmas,
            projected,
            phasors,
            ahead,
            *spectrum,
            *readout,
            level,
            counts,
            fits,
        )
        correlation = np.zeros((2, lanes))
        return Windows(spectrum, readout, period, _AT_SAMPLE_ZERO, level, correlation, counts), fits


@bare
def _cut_to_rank(sigmas: Floats, samples: Pack, count: Pack) -> Pack:
    """Set to 0 each σ that rounding could have made, and return how many are left."""
    rank = packed(0.0)
    floor = ROUNDING * math.sqrt(len(sigmas)) * max(get(sigmas, 0), math.sqrt(count))
    for k in range(len(sigmas)):
        kept = (get(sigmas, k) > floor) & (samples > k)
        put(sigmas, k, where(kept, get(sigmas, k), 0.0))
        rank = where(kept, rank + 1, rank)
    return rank


@bare
def _rows_ahead(
    phasors: Array, at: tuple[int, int], steps: Array, means: Array, out: Array
) -> None:
    """The design's row at each horizon; for real data centred, and followed by the intercept's."""
    tones, horizons = steps.shape
    for k in range(tones):
        for h in range(len(out)):
            phasor = load(phasors, k, at) * (steps[k, h] if h < horizons else 0j)
            if len(out) > horizons:
                put(out, h, 2 * k, phasor.real - get(means, 2 * k))
                put(out, h, 2 * k + 1, -phasor.imag - get(means, 2 * k + 1))
            else:
                put(out, h, k, phasor)


@kernel
def _read(
    factors: Array, tallies: Floats, all_sigmas: Floats, projected: Array,
    phasors: Array, steps: Array,
    singular: Floats, samples: Floats, projection: Floats, power: Floats,
    right: Array, forecasts: Array, spreads: Floats, level: Floats, counts: Floats, fits: Array,
) -> None:  # fmt: skip
    """From the factors and their SVDs, fill in the spectrum, the readout and the rest.

    A lane of `fits` gets least-squares amplitudes, then the intercept, then the samples' energy.
    """
    tones, period = phasors.shape
    n = singular.shape[1]
    size = factors.shape[1]
    dtype = right.dtype
    real = size - n
    targets = tallies.shape[1] - 1
    means = cells(n, dtype)
    solved = cells(n, dtype)
    fit = cells(n, dtype)
    ahead = cells(forecasts.shape[1] * n, dtype).reshape(-1, n, WIDTH)
    amplitudes = cells_as(fit, np.complex128)
    for pack in range(len(factors)):
        factor = factors[pack]
        first = pack * WIDTH
        width = min(period - pack * WIDTH, WIDTH)
        count = get(tallies, pack, targets)
        effective = max(count - real, 0.0)
        per_sample = real / math.sqrt(max(count, 1.0))
        sigmas = all_sigmas[pack]
        rank = _cut_to_rank(sigmas, effective, count)
        for i in range(n):
            put(means, i, get(factor, 0, real + i) * per_sample)
        _rows_ahead(phasors, (first, width), steps, means, ahead)
        fill_readout(right[pack], ahead, tones, forecasts[pack], spreads[pack])
        for target in range(targets):
            at = (target * period + first, width)
            column = size + target
            mean = get(factor, 0, column).real * per_sample
            whole = rest = get(tallies, pack, target)
            for k in range(n):
                energy = abs2(get(projected, pack, target, k))
                whole = whole + energy
                rest = where(get(sigmas, k) > 0, rest, rest + energy)
            varies = whole > NEGLIGIBLE * count * mean * mean
            for k in range(n):
                sigma = get(sigmas, k)
                b = where(varies & (sigma > 0), get(projected, pack, target, k), 0.0)
                store(projection, 1 - real, k, at, b.imag)
                store(projection, 0, k, at, b.real)
                store(power, k, at, abs2(b))
                # Fainter directions would need amplitudes so large that rounding hides their fit.
                put(solved, k, where(sigma > 1e-6 * get(sigmas, 0), b * (1 / sigma), 0.0))
                for lane in range(width):
                    singular[at[0] + lane, k] = sigmas[k, lane]
            # With as many components as samples the fit is perfect, whatever rounding left over.
            store(power, n, at, where(varies & (rank < effective), rest, 0.0))
            store(level, at, mean)
            store(samples, at, effective)
            store(counts, at, count)
            if len(fits):
                multiply(right[pack], solved, fit)
                intercept = mean
                for i in range(n * real):
                    intercept -= get(means, i).real * get(fit, i).real
                for lane in range(width):
                    for k in range(tones):
                        fits[at[0] + lane, k] = get(amplitudes, k)[lane]
                    fits[at[0] + lane, tones] = intercept[lane]
                    fits[at[0] + lane, tones + 1] = (whole + count * mean * mean)[lane]


@kernel
def _correlate(
    phasors: Array, phasors_offset: int, samples: Array, offset: int, channels: Ints, ends: Ints,
    wanted: Ints, length: int, fits: Array, correlation: Floats,
) -> None:  # fmt: skip
    spare = np.empty(length + WIDTH, samples.dtype)
    tones = len(phasors)
    for lane in range(len(fits)):
        slot, row = divmod(lane, len(ends))
        if wanted[row] >= 0:
            start = ends[row] + 1 - length
            window = samples[channels[slot], start - offset : start - offset + length]
            subtract_fit(
                window,
                fits[lane, tones],
                fits[lane, :tones],
                phasors,
                start - phasors_offset,
                spare,
            )
            energy, lagged = moments(spare, length)
            rho = correlation_of(lagged, energy, fits[lane, tones + 1].real)
            correlation[0, lane] = rho.real
            correlation[1, lane] = rho.imag
