"""Forecasts from earlier seasons.

Each season has three models. One repeats the last season. The next adds the *rise*, the mean change
from one season to the next. The third starts from the *profile*, the mean of several seasons at the
same phase, and adds a ridge regression on the recent *anomalies*, which are the samples less their
profile. That follows a level, a trend and a changing shape, but takes longer to learn.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare, dot, helper, kernel
from streamreg.core.types import Array, Floats, Ints
from streamreg.forecast.normal import fit_normal
from streamreg.linalg.spectrum import squared

MODELS = 3
"""For each season."""
_ANOMALIES = 5  # the last two, and three fading means
_TERMS = _ANOMALIES + 2  # and how the last season, and the last few, differ from the profile
_RISE_SEASONS = 4  # over which the rise fades
_DEEPEST = 8  # seasons in a profile
_MOST_ROWS = 4096


class Seasons(NamedTuple):
    horizons: Ints
    periods: Ints
    """(channels, seasons), with 0 for none."""
    depths: Ints
    """(channels, seasons): how many seasons make the profile."""
    anomalies: Array
    """(channels, seasons, anomalies)"""
    rises: Array
    """(channels, seasons, 2): the rise, and how many changes it is the mean of."""
    coefficients: Array
    """(channels, seasons, horizons, terms)"""
    errors: Floats
    """(horizons, models): the mean squared errors in the latest fit, or NaN."""
    terms: Array
    """(terms,): room to work."""


def new_seasons(channels: int, periods: tuple[int, ...], horizons: Ints) -> Seasons:
    lanes = channels, len(periods)
    return Seasons(
        horizons,
        np.tile(np.array(periods, np.int64), (channels, 1)),
        np.ones(lanes, np.int64),
        np.zeros((*lanes, _ANOMALIES), complex),
        np.zeros((*lanes, 2), complex),
        np.zeros((*lanes, len(horizons), _TERMS), complex),
        np.zeros((len(horizons), MODELS)),
        np.zeros(_TERMS, complex),
    )


def last_season(samples: Array, period: int, horizon: int) -> Array:
    """The last season's forecasts from each of the latest `horizon` samples.

    Where that season lies before the samples, the first one stands in for it.
    """
    places = np.arange(len(samples) - horizon, len(samples)) - (-horizon) % period
    return np.asarray(samples[np.maximum(places, places % period)])


def repeating_error(samples: Array, period: int, horizon: int) -> float:
    """The last season's mean squared error, at worst, for a horizon too far to measure it at."""
    changes = squared(samples[period:] - samples[:-period])
    return float(np.nanmean(changes)) * math.ceil(horizon / period)


@bare
def _profile(history: Array, latest: int, period: int, depth: int, terms: Array) -> complex:
    """The mean of sample `latest` and those whole seasons before it. Sets the last two terms."""
    place = latest % len(history)
    total = 0j
    count = 0
    last = complex(np.nan)
    few = last
    for _ in range(depth):
        if history[place] == history[place]:
            total += history[place]
            count += 1
            last = total if count == 1 else last
            few = total * (1 / count) if 4 * (count - 1) < depth else few
        place = place - period if place >= period else place - period + len(history)
    profile = total * (1 / count)
    terms[_ANOMALIES] = last - profile
    terms[_ANOMALIES + 1] = few - profile
    return complex(profile)


@bare
def _take(seasons: Seasons, channel: int, season: int, history: Array, index: int) -> None:
    """Bring the anomalies and the rise up to sample `index`."""
    period = seasons.periods[channel, season]
    depth = seasons.depths[channel, season]
    anomalies = seasons.anomalies[channel, season]
    profile = _profile(history, index - period, period, depth, seasons.terms)
    anomaly = history[index % len(history)] - profile
    if anomaly == anomaly:
        anomalies[1] = anomalies[0]
        anomalies[0] = anomaly
        anomalies[2] += (anomaly - anomalies[2]) * 0.25
        anomalies[3] += (anomaly - anomalies[3]) * (1 / (8 + period / 12))
        anomalies[4] += (anomaly - anomalies[4]) * (1 / (32 + period / 2))
        rise = seasons.rises[channel, season]
        rise[1] = min(rise[1].real + 1, _RISE_SEASONS * period)
        rise[0] += (anomaly - seasons.terms[_ANOMALIES] - rise[0]) * (1 / rise[1].real)
    for k in range(_ANOMALIES):
        seasons.terms[k] = anomalies[k]


@bare
def _latest_like(index: int, horizon: int, period: int) -> int:
    """The latest sample up to `index` that has the phase of the one to be forecast."""
    return index - (-horizon) % period


@bare
def run_seasons(seasons: Seasons, channel: int, history: Array, index: int, out: Array) -> None:
    """As sample `index` has joined the ring `history`, forecast into `out` (models, horizons)."""
    for season, period in enumerate(seasons.periods[channel]):
        depth = seasons.depths[channel, season]
        if period:
            _take(seasons, channel, season, history, index)
        for slot, horizon in enumerate(seasons.horizons):
            repeated = complex(np.nan)
            adjusted = repeated
            if period and horizon > 0:
                latest = _latest_like(index, horizon, period)
                profile = _profile(history, latest, period, depth, seasons.terms)
                repeated = profile + seasons.terms[_ANOMALIES]
                adjusted = profile + dot(seasons.coefficients[channel, season, slot], seasons.terms)
            out[MODELS * season, slot] = repeated
            out[MODELS * season + 1, slot] = repeated + _risen(seasons, channel, season, horizon)
            out[MODELS * season + 2, slot] = adjusted


@bare
def _risen(seasons: Seasons, channel: int, season: int, horizon: int) -> complex:
    whole_seasons = -(-horizon // max(seasons.periods[channel, season], 1))
    return complex(seasons.rises[channel, season, 0] * whole_seasons)


@kernel
def refit_season(
    seasons: Seasons, channel: int, season: int, history: Array, stop: int, held: int
) -> None:
    """Fit to the `held` samples before `stop`: the older half make profiles for the newer."""
    period = seasons.periods[channel, season]
    depth = min(max(held // (2 * period), 1), _DEEPEST)
    seasons.depths[channel, season] = depth
    terms = seasons.terms
    slots = len(seasons.horizons)
    # The terms and then the target, times their conjugates.
    products = np.zeros((slots, _TERMS + 1, _TERMS + 1), np.complex128)
    counts = np.zeros(slots, np.int64)
    row = np.empty(_TERMS + 1, np.complex128)
    for k in range(_ANOMALIES):
        seasons.anomalies[channel, season, k] = 0
    seasons.rises[channel, season, 0] = seasons.rises[channel, season, 1] = 0
    with_rise = np.zeros(slots)
    for index in range(stop - min(held - depth * period, _MOST_ROWS), stop):
        _take(seasons, channel, season, history, index)
        for slot, horizon in enumerate(seasons.horizons):
            if not 0 < horizon < stop - index:
                continue
            profile = _profile(history, _latest_like(index, horizon, period), period, depth, terms)
            row[_TERMS] = history[(index + horizon) % len(history)] - profile
            if abs2(row[_TERMS]) < np.inf:
                for k in range(_TERMS):
                    row[k] = terms[k]
                _add_products(row, products[slot])
                counts[slot] += 1
                risen = _risen(seasons, channel, season, horizon)
                with_rise[slot] += abs2(row[_TERMS] - terms[_ANOMALIES] - risen)
    for slot in range(slots):
        sums = products[slot]
        coefficients = seasons.coefficients[channel, season, slot]
        energy = sums[_TERMS, _TERMS].real
        repeated = energy + (sums[_ANOMALIES, _ANOMALIES] - 2 * sums[_TERMS, _ANOMALIES]).real
        seasons.errors[slot, 0] = max(repeated, 0.0) / counts[slot]
        left = _solve(sums, counts[slot], seasons.horizons[slot], coefficients)
        seasons.errors[slot, 1] = with_rise[slot] / counts[slot]
        seasons.errors[slot, 2] = left * energy / counts[slot]


@bare
def _add_products(row: Array, products: Array) -> None:
    for i in range(len(row)):
        for j in range(i + 1):
            products[i, j] += row[i].conjugate() * row[j]


@helper
def _solve(products: Array, count: int, horizon: int, coefficients: Array) -> float:
    """Fill in the coefficients, and give the share of the target's energy that they leave."""
    energy = products[_TERMS, _TERMS].real
    for k in range(_TERMS):
        coefficients[k] = 0
    if count < 4 * _TERMS or not 0 < energy < np.inf:
        return 1.0
    gram = np.empty((_TERMS, _TERMS), np.complex128)
    cross = np.empty(_TERMS, np.complex128)
    for i in range(_TERMS):
        cross[i] = products[_TERMS, i].conjugate() * (1 / energy)
        for j in range(i + 1):
            gram[i, j] = products[i, j] * (1 / energy)
            gram[j, i] = gram[i, j].conjugate()
    left = 1.0
    # Rows within a horizon of each other share much of their error.
    independent = max(int(count / math.sqrt(horizon)), 2 * _TERMS)
    for k, value in enumerate(fit_normal(gram, cross, 1.0, independent)[0]):
        coefficients[k] = value
        left -= (value * cross[k].conjugate()).real
    return max(left, 0.0)
