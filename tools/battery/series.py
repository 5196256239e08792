"""Random series: the default forecast beside the best of holding, the mean and the last season.

The best of those is chosen in hindsight, at each horizon, and is told the season's period.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from battery import Family, covered, log_uniform, rms
from battery.disturbances import gaps
from streamreg import Forecaster
from streamreg.core.types import Array

MARGIN = 1.05
LONG = 100
"""Independent forecasts: from so many on, the forecasters of `ideal` hardly ever miss."""
_SHORTEST = 100
_SEASONS_SEEN = 4  # before forecasts are scored
_HORIZONS_SCORED = 20  # the least length of a series, in its farthest horizons


class Score(NamedTuple):
    """Of one series."""

    scene: str
    ratios: list[float]
    """At each horizon: the default's RMS error over the best naive one."""
    independent: list[int]
    """At each horizon: how many horizons long the scored stretch is."""
    cover: float


class Summary(NamedTuple):
    """Of one family, over its series and their horizons."""

    ratio: float
    """The geometric mean."""
    within: float
    """The share of ratios within `MARGIN`."""
    worst_long: float
    """The worst ratio of those from `LONG` independent forecasts or more."""
    worst_short: float
    mean_short: float
    """The mean of the other ratios, with each win counted as a tie."""
    cover: float

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Summary":
        ratios = np.concatenate([score.ratios for score in scores])
        long = np.concatenate([score.independent for score in scores]) >= LONG
        return cls(
            np.exp(np.log(ratios).mean()),
            np.mean(ratios <= MARGIN),
            ratios[long].max(initial=0),
            ratios[~long].max(initial=0),
            mean_loss(ratios[~long]),
            np.mean([score.cover for score in scores]),
        )

    @property
    def met(self) -> bool:
        return bool(max(self.worst_long, self.mean_short) <= MARGIN)


def mean_loss(ratios: Array) -> float:
    """No win makes up for a loss."""
    return float(np.maximum(ratios, 1).mean())


@dataclass
class Scene:
    y: Array
    horizons: list[int]
    periods: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def noise(self, rng: np.random.Generator, size: int | None = None) -> Array:
        """White, of unit power, and real or complex like the series."""
        pair = rng.standard_normal((2, size or len(self.y)))
        return pair[0] if np.isrealobj(self.y) else (pair[0] + 1j * pair[1]) / 2**0.5

    def add(self, rng: np.random.Generator, part: Array, note: str) -> None:
        self.y = self.y + part * log_uniform(rng, 0.3, 3)
        self.notes.append(note)


def _white(rng: np.random.Generator, scene: Scene) -> None:
    scene.add(rng, scene.noise(rng), "white")


def _red(rng: np.random.Generator, scene: Scene) -> None:
    pole = 1 - log_uniform(rng, 0.005, 0.7)
    scene.add(rng, lfilter([1], [1, -pole], scene.noise(rng)), f"red {pole:.3f}")


def _walk(rng: np.random.Generator, scene: Scene) -> None:
    scene.add(rng, scene.noise(rng).cumsum(), "walk")


def _prices(rng: np.random.Generator, scene: Scene) -> None:
    """A walk whose moves have heavy tails and come in spells."""
    count = len(scene.y)
    spells = np.exp(lfilter([0.08], [1, -0.98], rng.standard_normal(count)))
    tails = np.sqrt(4 / rng.chisquare(4, count))
    scene.add(rng, (scene.noise(rng) * spells * tails).cumsum(), "prices")


def _steps(rng: np.random.Generator, scene: Scene) -> None:
    count = len(scene.y)
    interval = log_uniform(rng, 5, count / 15)
    jumps = rng.random(count) < 1 / interval
    moves = scene.noise(rng)
    levels = (moves * jumps).cumsum() if rng.random() < 0.5 else moves[jumps.cumsum() % count]
    noise = log_uniform(rng, 0.003, 0.5)
    scene.add(rng, 3 * (levels + noise * scene.noise(rng)), f"steps {interval:.0f} {noise:.3f}")


def _heavy_tails(rng: np.random.Generator, scene: Scene) -> None:
    freedom = rng.uniform(2, 5)
    tails = np.sqrt(freedom / rng.chisquare(freedom, len(scene.y)))
    scene.add(rng, scene.noise(rng) * tails, f"tails {freedom:.1f}")


def _counts(rng: np.random.Generator, scene: Scene) -> None:
    rate = log_uniform(rng, 0.3, 100)
    wander = lfilter([rng.uniform(0, 0.1)], [1, -0.99], rng.standard_normal(len(scene.y)))
    scene.add(rng, rng.poisson(rate * np.exp(wander)) / rate**0.5, f"counts {rate:.1f}")


def _intermittent(rng: np.random.Generator, scene: Scene) -> None:
    count = len(scene.y)
    share = log_uniform(rng, max(0.02, 10 / count), 0.4)
    sizes = rng.geometric(1 / log_uniform(rng, 1, 20), count)
    scene.add(rng, sizes * (rng.random(count) < share), f"intermittent {share:.2f}")


def _trend(rng: np.random.Generator, scene: Scene) -> None:
    """Straight, growing or levelling off."""
    place = np.linspace(0, 1, len(scene.y))
    shape = int(rng.integers(3))
    curve = [place, np.exp(3 * place - 3), np.tanh(6 * place - 3)][shape]
    scene.add(rng, log_uniform(rng, 1, 300) * curve + scene.noise(rng), f"trend {shape}")


def _add_season(rng: np.random.Generator, scene: Scene, period: int) -> None:
    """From a rough profile to nearly a sinusoid."""
    spectrum = np.fft.fft(scene.noise(rng, period))
    harmonics = np.maximum(np.abs(np.fft.fftfreq(period, 1 / period)), 1)
    profile = np.fft.ifft(spectrum / harmonics ** rng.uniform(0, 2))
    profile = (profile.real if np.isrealobj(scene.y) else profile) / rms(profile)
    repeated = np.resize(profile, len(scene.y)) * log_uniform(rng, 1, 30)
    scene.add(rng, repeated + scene.noise(rng), f"season {period}")
    scene.periods.append(period)


def _season(rng: np.random.Generator, scene: Scene) -> None:
    _add_season(rng, scene, int(log_uniform(rng, 4, len(scene.y) / 8)))


def _two_seasons(rng: np.random.Generator, scene: Scene) -> None:
    multiple = int(rng.integers(3, 8)) if len(scene.y) > 200 else 3
    period = int(log_uniform(rng, 3, len(scene.y) / 8 / multiple))
    _add_season(rng, scene, period)
    _add_season(rng, scene, period * multiple)


def _regimes(rng: np.random.Generator, scene: Scene) -> None:
    """The level, the memory and the size of the noise all change a few times."""
    edges = np.sort(rng.integers(0, len(scene.y), rng.integers(1, 5)))
    parts = []
    for noise in np.split(scene.noise(rng), edges):
        pole = rng.choice([0, 0.6, 0.95, 1])
        level = 3 * scene.noise(rng, 1)
        parts.append(level + lfilter([log_uniform(rng, 0.5, 2)], [1, -pole], noise))
    scene.add(rng, np.concatenate(parts), f"regimes {len(parts)}")


def _waveforms(rng: np.random.Generator, scene: Scene) -> None:
    """A sawtooth, a square wave or any profile, with little noise or none."""
    count = len(scene.y)
    period = int(log_uniform(rng, 4, count / 8))
    exact = period + rng.choice([0, rng.uniform(-0.5, 0.5)])
    phase = (np.arange(count) + rng.integers(period)) % exact / exact
    shape = int(rng.integers(3))
    profile = np.interp(phase, np.arange(period) / period, rng.random(period), period=1)
    wave = [phase, 1.0 * (phase < rng.uniform(0.25, 0.75)), profile][shape]
    noise = rng.choice([0, log_uniform(rng, 0.001, 0.3)])
    note = f"waveform {shape} {exact:.2f} {noise:.3f}"
    scene.add(rng, 10 * (wave + noise * scene.noise(rng)), note)
    scene.periods.append(period)


def _growing_season(rng: np.random.Generator, scene: Scene) -> None:
    """The season and the noise are shares of the level."""
    count = len(scene.y)
    period = int(log_uniform(rng, 4, count / 8))
    level = 10 * np.exp(np.linspace(0, rng.uniform(-2, 2), count))
    profile = np.resize(1 + rng.random(period), count)
    noise = 1 + log_uniform(rng, 0.003, 0.2) * scene.noise(rng)
    scene.add(rng, level * profile * noise, f"growing season {period}")
    scene.periods.append(period)


def _rare_spikes(rng: np.random.Generator, scene: Scene) -> None:
    """On a constant."""
    count = len(scene.y)
    share = log_uniform(rng, 4 / count, 0.05)
    scene.add(rng, 10 * scene.noise(rng) * (rng.random(count) < share), f"spikes {share:.3f}")


def _missing(rng: np.random.Generator, scene: Scene) -> None:
    """Red noise with samples lost, singly or in runs."""
    _red(rng, scene)
    lost = gaps(rng, len(scene.y), min(len(scene.y) // 4, 250))
    lost[0] = False
    scene.add(rng, np.where(lost, np.nan, 0), f"missing {lost.mean():.2f}")


FAMILIES: dict[str, Family] = {
    "white noise": _white,
    "red noise": _red,
    "walks": _walk,
    "prices": _prices,
    "steps": _steps,
    "heavy tails": _heavy_tails,
    "counts": _counts,
    "intermittent demand": _intermittent,
    "trends": _trend,
    "a season": _season,
    "two seasons": _two_seasons,
    "regimes": _regimes,
    "waveforms": _waveforms,
    "a growing season": _growing_season,
    "rare spikes": _rare_spikes,
    "missing samples": _missing,
}


def horizons_for(count: int) -> list[int]:
    """Near, middling and far, for a series of so many samples."""
    farthest = min(count / _HORIZONS_SCORED, 200)
    return [1, round(farthest**0.5), int(farthest)]


def draw(rng: np.random.Generator, families: set[str], longest: int) -> Scene:
    """`longest` limits the length of the series."""
    count = int(log_uniform(rng, _SHORTEST, longest))
    scene = Scene(np.zeros(count, complex if rng.random() < 0.25 else float), horizons_for(count))
    for family in sorted(families):
        FAMILIES[family](rng, scene)
    scene.y = (scene.y + rng.choice([0, 100])) * log_uniform(rng, 1e-3, 1e3)
    return scene


def naive_forecasts(y: Array, origins: Array, horizon: int, periods: Sequence[int]) -> list[Array]:
    """Holding, the mean of all samples so far, and the last season of each period.

    The latest sample that is present stands in for one that is missing.
    """
    present = ~np.isnan(y)
    held = y[np.maximum.accumulate(np.arange(len(y)) * present)]
    means = np.nancumsum(y) / present.cumsum()
    seasons = (held[origins - (-horizon) % each] for each in periods)
    return [held[origins], means[origins], *seasons]


def _origins(y: Array, horizon: int, periods: Sequence[int]) -> Array:
    """Of the forecasts that are scored: those in the last three quarters of the series."""
    first = max(len(y) // 4, _SEASONS_SEEN * max(periods, default=0))
    return first + np.flatnonzero(~np.isnan(y[first + horizon :]))


def over_naive(y: Array, made: Array, horizon: int, periods: Sequence[int] = ()) -> float:
    """The RMS error of the forecasts made at each sample, over that of the best naive ones."""
    origins = _origins(y, horizon, periods)
    truth = y[origins + horizon]
    least = min(rms(each - truth) for each in naive_forecasts(y, origins, horizon, periods))
    return max(rms(made[origins] - truth), _exact(y)) / max(least, _exact(y))


def _exact(y: Array) -> float:
    """Smaller errors are all alike, or a ratio might be 0 over 0."""
    return 1e-6 * float(np.nanstd(y)) + 1e-12 * float(np.nanmax(np.abs(y)))


def score(scene: Scene, **settings: Any) -> Score:
    y = scene.y
    estimates = Forecaster(scene.horizons, **settings).update(y)
    ratios = []
    independent = []
    covers = []
    for slot, horizon in enumerate(scene.horizons):
        made = estimates.prediction[:, slot]
        origins = _origins(y, horizon, scene.periods)
        errors = made[origins] - y[origins + horizon]
        ratios.append(float(f"{over_naive(y, made, horizon, scene.periods):.5g}"))
        independent.append(len(origins) // horizon)
        covers.append(covered(errors, estimates.prediction_std[origins, slot] + _exact(y)))
    kind = "real" if np.isrealobj(y) else "complex"
    name = f"{len(y)} {kind}, {scene.horizons} ahead: {', '.join(scene.notes)}"
    return Score(name, ratios, independent, float(np.mean(covers)))
