"""Noise whose size differs from row to row, as a sensor's does when it is a share of the reading.

Its *law* is the variance `floor + |gain × (driver − centre)| ** power`. A power of 1 is shot noise,
and 2 is noise in proportion. The *driver* is a column or the fitted value: whichever the residuals'
sizes follow most clearly, by Glejser's (1969) test. Where they follow none, the noise is equal.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd import WIDTH, packed, packs, where
from streamreg._simd.jit import abs2, bare, helper, summing
from streamreg._simd.stages import stage
from streamreg.core.error_bars import widened
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.padded import inner, load_until, zeros
from streamreg.regression.colour import Extent, Geometry, amplitude_unit
from streamreg.regression.levels import BINS, fit_levels, pool

LAW = np.dtype(
    [
        ("driver", "i8"),  # a column, or `FITTED`
        ("centre", "c16"),
        ("power", "i8"),
        ("floor", "f8"),  # the variance at the centre, over the window's mean
        ("gain", "f8"),  # 0 for equal noise
        ("unevenness", "f8"),  # the mean square of the rows' variances, over their squared mean
    ]
)
FITTED = -1

_FEWEST_SPARE_ROWS = 8
_PRICE = 3.5  # in χ², beside that of the choice of driver
_LEAST_EVIDENCE = 3.0  # in χ², in all
_ROWS_A_FREEDOM = 3  # the loud rows that set an error bar are a minority


class Sample(NamedTuple):
    """A window's kept rows, oldest first, and least squares on them. All but `rows` are by row."""

    rows: Array
    """A table whose first `size` columns are the unknowns', before weighting."""
    size: int
    places: Ints
    """In `rows`."""
    scales: Floats
    """The roots of the rows' own weights, which `fitted` and `residuals` include."""
    fading: Floats
    fitted: Array
    residuals: Array


@bare
def _variance_at(law: Any, driver: complex) -> float:
    if not law.gain:
        return 1.0
    square = abs2(law.gain * (driver - law.centre))
    return float(min(law.floor + (math.sqrt(square) if law.power == 1 else square), 1e100))


@bare
def relative_variance(law: Any, row: Array, fitted: complex, weight: float) -> float:
    """That of a row's noise, over the mean of the window that the law was found in."""
    driver = fitted if law.driver == FITTED else row[law.driver]
    return _variance_at(law, math.sqrt(weight) * driver)


@bare
@summing
def _fill_sizes(sample: Sample, sizes: Floats) -> tuple[float, float]:
    """The residuals' sizes, standardised and faded.

    Returns what makes a sum with them a χ², and the rows' faded count.
    """
    residuals = sample.residuals
    fading = sample.fading
    for i in range(len(sizes)):
        sizes[i] = math.sqrt(abs2(residuals[i]))
    count = 0.0
    total = 0.0
    energy = 1e-300
    for i in range(len(sizes)):
        count += fading[i]
        total += fading[i] * sizes[i]
        energy += fading[i] * abs2(residuals[i])
    lagged = residuals.dtype.type(0)
    for i in range(1, len(sizes)):
        lagged += fading[i] * residuals[i] * residuals[i - 1].conjugate()
    mean = total / count
    unit = 1 / math.sqrt(energy)
    for i in range(len(sizes)):
        sizes[i] = fading[i] * (sizes[i] - mean) * unit
    spread = 1e-9
    for i in range(len(sizes)):
        spread += sizes[i] * sizes[i]
    # Slow noise has fewer independent sizes than rows.
    persistence = min(abs2(lagged * (1 / energy)), 1.0)
    return (1 - persistence) / (1 + persistence) * count / spread, count


@bare
def _clearest_column(sample: Sample, sizes: Floats, count: float) -> tuple[int, float]:
    """The column that the sizes follow best, along it or out from its mean, and `_followed`."""
    best = 0
    most = 0.0
    for k in packs(0, sample.size):
        mean = zeros(sample.residuals)
        energy = packed(1e-300)
        for i in range(len(sizes)):
            entries = sample.scales[i] * load_until(sample.rows[sample.places[i]], k, sample.size)
            mean += sample.fading[i] * entries
            energy += sample.fading[i] * abs2(entries)
        mean = mean * (1 / count)
        unit = 1 / math.sqrt(energy)
        along = zeros(sample.residuals)
        outward = packed(0.0)
        second = packed(0.0)
        fourth = packed(0.0)
        for i in range(len(sizes)):
            entries = sample.scales[i] * load_until(sample.rows[sample.places[i]], k, sample.size)
            deviations = (entries - mean) * unit
            squares = abs2(deviations)
            along += sizes[i] * deviations
            outward += sizes[i] * squares
            second += sample.fading[i] * squares
            fourth += sample.fading[i] * squares * squares
        followed = _followed(along, outward, second, fourth, count)
        for lane in range(min(WIDTH, sample.size - k)):
            if followed[lane] > most:
                best = k + lane
                most = followed[lane]
    return best, most


@bare
@summing
def _followed_fit(sample: Sample, sizes: Floats, count: float) -> float:
    """`_followed` for the fitted value."""
    fitted = sample.fitted
    fading = sample.fading
    mean = fitted.dtype.type(0)
    energy = 1e-300
    for i in range(len(sizes)):
        mean += fading[i] * fitted[i]
        energy += fading[i] * abs2(fitted[i])
    mean = mean * (1 / count)
    unit = 1 / math.sqrt(energy)
    along = fitted.dtype.type(0)
    outward = 0.0
    second = 0.0
    fourth = 0.0
    for i in range(len(sizes)):
        deviation = (fitted[i] - mean) * unit
        square = abs2(deviation)
        along += sizes[i] * deviation
        outward += sizes[i] * square
        second += fading[i] * square
        fourth += fading[i] * square * square
    return float(_followed(along, outward, second, fourth, count))


@bare
def _followed(along: Any, outward: Any, second: Any, fourth: Any, count: float) -> Any:
    """The sizes' energy that a driver's deviation explains, or its square if that is more."""
    linear = abs2(along) / (second + 1e-300)
    quadratic = outward * outward / (1.000001 * fourth - second * second / count + 1e-300)
    return where(second > 1e-20, where(linear > quadratic, linear, quadratic), 0.0)


@bare
def _fill_drivers(sample: Sample, driver: int, drivers: Array) -> None:
    for i in range(len(drivers)):
        if driver == FITTED:
            drivers[i] = sample.fitted[i]
        else:
            drivers[i] = sample.scales[i] * sample.rows[sample.places[i], driver]


@bare
@summing
def _moments(drivers: Array, fading: Floats, count: float) -> tuple[complex, float]:
    """Their mean and variance."""
    total = drivers.dtype.type(0)
    for i in range(len(drivers)):
        total += fading[i] * drivers[i]
    mean = total * (1 / count)
    energy = 1e-300
    for i in range(len(drivers)):
        energy += fading[i] * abs2(drivers[i] - mean)
    return mean, energy / count


@bare
@summing
def _quiet_end(drivers: Array, mean: complex, sizes: Floats) -> Any:
    """The driver that lies furthest in the direction in which the residuals shrink."""
    rise = drivers.dtype.type(0)
    for i in range(len(drivers)):
        rise += sizes[i] * (drivers[i] - mean)
    end = 0
    least = np.inf
    for i in range(len(drivers)):
        height = ((drivers[i] - mean) * rise.conjugate()).real
        if height < least:
            end = i
            least = height
    return drivers[end]


@helper
def _fit_law(sample: Sample, count: float, law: Any, variances: Floats) -> None:
    """With the likeliest power, and centre: 0, the driver's mean, or the quiet end of its range.

    `variances` must hold what `_fill_sizes` gave.
    """
    fading = sample.fading
    drivers = np.empty(len(fading), sample.fitted.dtype)
    bins = np.empty(BINS)
    room = np.empty(BINS)
    _fill_drivers(sample, law.driver, drivers)
    mean, spread = _moments(drivers, fading, count)
    best = 0.0
    for centre in (drivers.dtype.type(0), mean, _quiet_end(drivers, mean, variances)):
        unit = 1 / math.sqrt(spread + abs2(mean - centre))
        for i in range(len(drivers)):
            variances[i] = unit * math.sqrt(abs2(drivers[i] - centre))
        pool(variances, sample.residuals, fading, bins)
        for power in range(1, 3):
            floor, slope, evidence = fit_levels(bins, power, room)
            # A driver with two values fits many laws alike, and rounding must not decide.
            if evidence > best + 1e-6:
                best = evidence
                law.centre = centre
                law.power = power
                law.floor = floor
                law.gain = unit * (slope if power == 1 else math.sqrt(slope))
    squares = 0.0
    for i in range(len(drivers)):
        variances[i] = _variance_at(law, drivers[i])
        squares += fading[i] * variances[i] * variances[i]
    law.unevenness = squares / count


@helper
def _find_law(sample: Sample, needed: float, law: Any, variances: Floats) -> bool:
    """A helper, since a stage may not allocate by itself."""
    worth, count = _fill_sizes(sample, variances)
    column, by_column = _clearest_column(sample, variances, count)
    by_fit = _followed_fit(sample, variances, count)
    if not worth * max(by_column, by_fit) > needed:
        return False
    # With one regressor the two are the same, and rounding must not decide.
    law.driver = FITTED if by_fit > 1.001 * by_column else column
    _fit_law(sample, count, law, variances)
    return True


@stage
def find_law(sample: Sample, extent: Extent, law: Any, variances: Floats) -> bool:
    """Whether the noise is unequal. If so, fills in its law and each row's relative variance."""
    law.gain = 0.0
    if min(extent.rows, len(variances)) - extent.rank < _FEWEST_SPARE_ROWS:
        return False
    # Few rows barely show noise that matters, so the price rises with them, to where equal noise
    # pays it about one time in twenty.
    price = min(2 * math.log(extent.rows / 32), _PRICE) + 2 * math.log(2 * sample.size)
    return _find_law(sample, max(price, _LEAST_EVIDENCE), law, variances)


@bare
def _fill_jackknifed(residuals: Array, geometry: Geometry, out: Floats) -> None:
    """Each row's squared error against the fit to the others, over the noise's mean variance."""
    energy = 1e-300
    mass = 0.0
    for i in range(len(out)):
        row = geometry.basis[i]
        fading = geometry.fading[i]
        kept = max(1 - fading * inner(row, row, len(row)).real, 0.01) ** 2
        out[i] = abs2(residuals[i]) / kept
        energy += fading * abs2(residuals[i])
        mass += fading * kept
    for i in range(len(out)):
        out[i] *= mass / energy


@stage
def _sandwich(jackknifed: Floats, variances: Floats, geometry: Geometry, k: int) -> float:
    """What unequal noise multiplies an amplitude's variance by.

    It is the larger of two sandwiches. MacKinnon and White's (1985) HC3 needs no law, but is often
    far too small where a few rows carry the fit. The law's is steady, but knows only one driver.
    """
    axis = geometry.amplitudes[k]
    unit = amplitude_unit(geometry, k)
    equal = 0.0
    by_law = 0.0
    by_residuals = 0.0
    for i in range(len(variances)):
        influence = abs2(geometry.fading[i] * unit * inner(axis, geometry.basis[i], len(axis)))
        equal += influence
        by_law += influence * variances[i]
        by_residuals += influence * jackknifed[i]
    return max(by_law, by_residuals) / equal if 0 < equal < np.inf else 1.0


@helper
def unequal_inflations(
    residuals: Array, variances: Floats, geometry: Geometry, extent: Extent, widening: Floats
) -> Floats:
    """By amplitude, allowing for the sandwich being an estimate: 1 at least."""
    jackknifed = np.empty(len(residuals))
    _fill_jackknifed(residuals, geometry, jackknifed)
    freedom = (extent.rows - extent.rank) / _ROWS_A_FREEDOM
    inflations = np.empty(len(geometry.amplitudes))
    for k in range(len(inflations)):
        ratio = _sandwich(jackknifed, variances, geometry, k)
        inflations[k] = max(widened(ratio, freedom, widening), 1.0)
    return inflations
