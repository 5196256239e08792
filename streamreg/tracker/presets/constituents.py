"""The tidal constituents, what is known of them before any sample, and their astronomy.

Every figure about a constituent comes from UTide (Codiga, 2011), whose tables are Foreman's.
"""

import math
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.extras import require
from streamreg.core.types import Array, Floats, Ints

HOUR = 3600.0
DAY = 24 * HOUR

# The prior. Amplitudes are in units of M2's equilibrium amplitude.
_SMOOTH_OVER = 0.004 / HOUR  # Hz: the width of the response's Gaussian kernel
_ROUGHNESS = 0.3  # of a constituent's size, that its neighbours do not explain
_FLOORS = (0.1, 0.05, 0.05, 0.01)  # by species, for what gravity does not drive, such as weather
_COMPOUND = 0.1  # a compound of two parents, over their product
_EACH_FURTHER_PARENT = 0.5

_KNOT = 2 * DAY  # straight lines between knots miss a nodal factor by under 1e-4
_KNOTS_AT_ONCE = 256
_NEAREST_TO_EQUATOR = 5.0  # degrees: the satellites' formula divides by the latitude's sine


class Constituents(NamedTuple):
    """Foreman's standard list, less the mean, from the largest that is expected."""

    names: list[str]
    frequencies: Floats
    """In hertz."""
    places: Ints
    """In UTide's tables."""


def _tables() -> Any:
    return require("utide", "tides").ut_constants


@cache
def standard() -> Constituents:
    table = _tables().const
    # Only those of the standard list have a neighbour to be told from.
    places = np.flatnonzero(table.df > 0)
    places = places[np.argsort(-np.hypot(*_sizes(places)), kind="stable")]
    return Constituents(table.name[places].tolist(), table.freq[places] / HOUR, places)


@cache
def prior_covariance() -> Floats:
    """Of the constants `amplitude × exp(−j Greenwich lag)`, up to a scale.

    The sea's response to the equilibrium tide is smooth in frequency (Munk and Cartwright's credo
    of smoothness), so neighbours are correlated. So are the compound tides of shallow water, whose
    sizes go by the product of their parents'.
    """
    names, frequencies, places = standard()
    species = np.rint(2 * frequencies / frequencies[names.index("M2")]).astype(int)
    smooth = np.exp(-0.5 * (np.subtract.outer(frequencies, frequencies) / _SMOOTH_OVER) ** 2)
    correlation = smooth + _ROUGHNESS**2 * np.eye(len(names))
    direct, compound = _sizes(places)
    products = np.outer(direct, direct) + np.outer(compound, compound)
    return products * correlation + np.diag(np.take(_FLOORS, species, mode="clip") ** 2)


def _sizes(places: Ints) -> tuple[Floats, Floats]:
    """What each is expected to get from gravity, and from shallow water."""
    table = _tables().const
    equilibrium = np.nan_to_num(np.abs(table.doodsonamp))
    equilibrium /= equilibrium.max()
    # At periods of weeks and months, weather and the seasons outweigh gravity.
    direct = np.where(table.doodsonspecies[places] != 0, equilibrium[places], 0)
    return direct, np.array([_compound_size(place, equilibrium) for place in places])


def _compound_size(place: int, equilibrium: Floats) -> float:
    """0 for a constituent that is no compound."""
    tables = _tables()
    if np.isnan(tables.const.nshallow[place]):
        return 0.0
    rows = int(tables.const.ishallow[place]) - 1 + np.arange(int(tables.const.nshallow[place]))
    powers = np.abs(tables.shallow.coef[rows])
    product = np.prod(equilibrium[tables.shallow.iname[rows] - 1] ** powers)
    return float(_COMPOUND * _EACH_FURTHER_PARENT ** (powers.sum() - 2) * product)


class Astronomy(NamedTuple):
    latitude: float
    start: datetime
    """Of time 0. With no zone it is UTC."""

    def factors(self, seconds: Floats) -> Array:
        """From each constant to its tone's amplitude at time 0, as (times, constituents).

        That is `f exp(j (V + u))`, with the nodal f and u of each time, and V of time 0.
        """
        knot, part = np.divmod(seconds / _KNOT, 1)
        blocks, rows = np.divmod(knot.astype(np.int64), _KNOTS_AT_ONCE)
        needed, which = np.unique(blocks, return_inverse=True)
        tables = [_at_knots(self, block) for block in needed.tolist() or [0]]
        table = np.concatenate(tables) if len(tables) > 1 else tables[0]
        rows += which * len(tables[0])
        factors = table[rows + 1]
        factors -= (earlier := table[rows])
        factors *= part[:, None]
        factors += earlier
        return factors


@lru_cache(64)
def _at_knots(astronomy: Astronomy, block: int) -> Array:
    """With the first knot of the next block too."""
    latitude, start = astronomy
    _, frequencies, places = standard()
    seconds = (block * _KNOTS_AT_ONCE + np.arange(_KNOTS_AT_ONCE + 1)) * _KNOT
    since_first_day = start.replace(tzinfo=start.tzinfo or UTC) - datetime(1, 1, 1, tzinfo=UTC)
    days = 1 + since_first_day / timedelta(days=1) + seconds / DAY
    latitude = math.copysign(max(abs(latitude), _NEAREST_TO_EQUATOR), latitude)
    exact = [False] * 4
    harmonics = require("utide.harmonics", "tides")
    size, nodal, argument = harmonics.FUV(days, days[0], places, latitude, exact)
    return size * np.exp(2j * np.pi * (nodal + argument - np.outer(seconds, frequencies)))
