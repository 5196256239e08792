"""Random series: the default forecast beside the best of holding, the mean and the last season.

The best of those is chosen in hindsight, at each horizon, and is told the season's period.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from battery import Family, covered, log_uniform, rms
from streamreg import Forecaster
from streamreg.core.types import Array

MARGIN = 1.05
_SHORTEST = 100
_SEASONS_SEEN = 4  # before forecasts are scored
_HORIZONS_SCORED = 20  # the least length of a series, in its farthest horizons


class Score(NamedTuple):
    """Of one series."""

    scene: str
    ratios: list[float]
    """At each horizon: the default's RMS error over the best naive one."""
    cover: float


class Summary(NamedTuple):
    """Of one family, over its series and their horizons."""

    ratio: float
    """The geometric mean."""
    within: float
    """The share of ratios within `MARGIN`."""
    worst_ratio: float
    cover: float

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Summary":
        ratios = np.concatenate([score.ratios for score in scores])
        return cls(
            np.exp(np.log(ratios).mean()),
            np.mean(ratios <= MARGIN),
            ratios.max(),
            np.mean([score.cover for score in scores]),
        )

    @property
    def met(self) -> bool:
        return bool(self.worst_ratio <= MARGIN)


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
}


def draw(rng: np.random.Generator, families: set[str], longest: int) -> Scene:
    """`longest` limits the length of the series."""
    count = int(log_uniform(rng, _SHORTEST, longest))
    farthest = min(count / _HORIZONS_SCORED, 200)
    horizons = [1, round(farthest**0.5), int(farthest)]
    scene = Scene(np.zeros(count, complex if rng.random() < 0.25 else float), horizons)
    for family in sorted(families):
        FAMILIES[family](rng, scene)
    scene.y = (scene.y + rng.choice([0, 100])) * log_uniform(rng, 1e-3, 1e3)
    return scene


def naive_forecasts(y: Array, origins: Array, horizon: int, periods: Sequence[int]) -> list[Array]:
    """Holding, the mean of all samples so far, and the last season of each period."""
    means = y.cumsum() / np.arange(1, len(y) + 1)
    return [y[origins], means[origins], *(y[origins - (-horizon) % each] for each in periods)]


def score(scene: Scene) -> Score:
    """Over the last three quarters of the series."""
    y = scene.y
    estimates = Forecaster(scene.horizons).update(y)
    first = max(len(y) // 4, _SEASONS_SEEN * max(scene.periods, default=0))
    ratios = []
    covers = []
    for slot, horizon in enumerate(scene.horizons):
        origins = np.arange(first, len(y) - horizon)
        truth = y[origins + horizon]
        errors = estimates.prediction[origins, slot] - truth
        naive = naive_forecasts(y, origins, horizon, scene.periods)
        ratios.append(round(rms(errors) / min(rms(each - truth) for each in naive), 4))
        covers.append(covered(errors, estimates.prediction_std[origins, slot]))
    kind = "real" if np.isrealobj(y) else "complex"
    name = f"{len(y)} {kind}, {scene.horizons} ahead: {', '.join(scene.notes)}"
    return Score(name, ratios, float(np.mean(covers)))
