"""Tide gauges, real and simulated, and their constants by the tracker and by UTide."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import utide
from scipy.signal import lfilter
from utide.harmonics import ut_E

from battery import covered, within_interval
from streamreg import SinusoidTracker
from streamreg.core.types import Array, Floats

MAIN = ("M2", "S2", "N2", "K2", "K1", "O1", "P1", "Q1")
HOUR = np.timedelta64(1, "h")
_STRETCHES = 12  # of a record, that are each analysed alone
_YEAR = 8760


class Gauge(NamedTuple):
    """Hourly levels in metres, with NaN in gaps."""

    start: np.datetime64
    levels: Floats
    latitude: float

    @property
    def dates(self) -> Array:
        return self.start + np.arange(len(self.levels)) * HOUR

    def part(self, first: int, count: int) -> "Gauge":
        return Gauge(self.start + first * HOUR, self.levels[first : first + count], self.latitude)

    def tracker(self, **settings: Any) -> SinusoidTracker:
        place = {"latitude": self.latitude, "start_time": self.start}
        return SinusoidTracker(tides=True, sample_rate=1 / 3600, **place, **settings)


class Port(NamedTuple):
    """In metres, but for the strengths of shallow water's two effects, which are per metre."""

    k1: float
    m2: float
    distortion: float
    friction: float
    surge: float


PORTS = {
    "diurnal": Port(k1=0.7, m2=0.06, distortion=0.02, friction=0, surge=0.1),
    "mixed": Port(k1=0.5, m2=0.7, distortion=0.01, friction=0, surge=0.08),
    "shallow estuary": Port(k1=0.12, m2=2, distortion=0.09, friction=0.04, surge=0.2),
    "almost tideless": Port(k1=0.03, m2=0.06, distortion=0, friction=0, surge=0.12),
}


def honolulu(data: Path) -> Gauge:
    levels = np.loadtxt(data / "tides" / "HNL2010.asc")[:, 1] / 1000
    return Gauge(np.datetime64("2010-01-01T00"), levels, 21.3)


def halifax(data: Path) -> Gauge:
    path = data / "tides" / "490-01-JAN-2003_slev.csv"
    rows = np.loadtxt(path, str, delimiter=",", skiprows=8, usecols=(0, 1))
    dates = np.char.replace(rows[:, 0], "/", "-").astype("M8[m]")
    hours = (dates - dates[0]) // HOUR
    levels = np.full(hours[-1] + 1, np.nan)
    levels[hours] = rows[:, 1].astype(float)
    return Gauge(dates[0], levels, 44.7)


def waves(dates: Array, latitude: float, names: list[str]) -> Array:
    """UTide's own columns, with exact nodal corrections, as (dates, names)."""
    days = 1 + (dates - np.datetime64("0001-01-01")) / np.timedelta64(1, "D")
    places = np.array([utide.constit_index_dict[name] for name in names])
    frequencies = utide.ut_constants.const.freq[places]
    return ut_E(days, days.mean(), frequencies, places, latitude, [False] * 4, [])


def simulated(kind: str, seed: int, hours: int = _YEAR) -> Gauge:
    """A response that tilts, lags and bends across each species, then shallow water and surge."""
    rng = np.random.default_rng([seed, list(PORTS).index(kind)])
    port = PORTS[kind]
    table = utide.ut_constants.const
    start = np.datetime64("2000-01-01T00") + rng.integers(19 * _YEAR) * HOUR
    gauge = Gauge(start, np.zeros(hours), rng.uniform(10, 55))
    tide = np.zeros(hours, complex)
    for name, size in (("K1", port.k1), ("M2", port.m2)):
        main = utide.constit_index_dict[name]
        species = table.doodsonspecies == table.doodsonspecies[main]
        away = (table.freq[species] - table.freq[main]) / 0.003
        slope = rng.normal(0, 0.2) - 1j * rng.random()
        bend = rng.normal(0, 0.05, 2) @ [1, 1j]
        response = np.exp(2j * np.pi * rng.random() + slope * away + bend * away**2)
        constants = size * np.abs(table.doodsonamp[species] / table.doodsonamp[main]) * response
        tide += waves(gauge.dates, gauge.latitude, table.name[species]) @ constants
    current = (tide * np.exp(1j)).real
    shallow = port.distortion * tide.real * (tide.real + current / 2)
    shallow += port.friction * current * np.abs(current)
    surge = lfilter([1], [1, -1.3, 0.33], rng.normal(size=hours))
    levels = tide.real + shallow + port.surge * surge / surge.std()
    return gauge._replace(levels=rng.normal(levels, 0.015))


def by_utide(gauge: Gauge, **options: Any) -> dict[str, complex]:
    """At its defaults, which leave out what Rayleigh's criterion cannot separate."""
    fit = utide.solve(gauge.dates, gauge.levels, lat=gauge.latitude, verbose=False, **options)
    return dict(zip(fit.name, fit.A * np.exp(-1j * np.radians(fit.g)), strict=True))


def by_tracker(gauge: Gauge, names: list[str]) -> tuple[Array, Floats]:
    """The constants from the whole record, and their standard deviations."""
    tracker = gauge.tracker(window=len(gauge.levels), hop=len(gauge.levels))
    estimates = tracker.update(gauge.levels)
    places = [tracker.names.index(name) for name in names]
    return estimates.amplitudes[-1, places], estimates.amplitude_std[-1, places]


class Score(NamedTuple):
    """The errors are the RMS over stretches of the root sum of squares over `MAIN`."""

    error: float
    peer_error: float
    cover: float


def short_records(gauge: Gauge, days: int, stretches: int = _STRETCHES) -> Score:
    """Against UTide's constants from the whole record. One that a fit leaves out counts as 0."""
    whole = by_utide(gauge, conf_int="none")
    truth = np.array([whole[name] for name in MAIN])
    errors = []
    stds = []
    peer_errors = []
    for first in np.linspace(0, len(gauge.levels) - 24 * days, stretches, dtype=int):
        part = gauge.part(first, 24 * days)
        constants, std = by_tracker(part, MAIN)
        errors.append(constants - truth)
        stds.append(std)
        peer = by_utide(part, conf_int="none")
        peer_errors.append([peer.get(name, 0) for name in MAIN] - truth)
    ours, theirs = (np.linalg.norm(each) / stretches**0.5 for each in (errors, peer_errors))
    return Score(ours, theirs, covered(np.array(errors), np.array(stds)))


def published_within_intervals(data: Path) -> dict[str, bool]:
    """For each constituent of the answer that comes with UTide's Honolulu record."""
    answer = pl.read_csv(data / "tides" / "HNL2010_answer.csv")
    lags = np.radians(answer["greenwich_phase_deg"].to_numpy())
    published = answer["amplitude_mm"].to_numpy() / 1000 * np.exp(-1j * lags)
    constants, std = by_tracker(honolulu(data), answer["name"].to_list())
    return dict(zip(answer["name"], within_interval(constants - published, std), strict=True))
