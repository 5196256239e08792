"""Random array scenes: the default weights beside the best fixed loading and delay-and-sum."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from battery import Family, covered, log_uniform
from streamreg import Beamformer, steering
from streamreg.core.types import Array

FALSE_ALARM = 1e-3
_TRIALS = 8
_TESTS = 1500  # snapshots in a trial
_LOADINGS = 10 ** np.arange(-2, 7, 0.25)  # the noise has unit power


class Score(NamedTuple):
    """Of one scene. Output SINR is in dB, and is a mean over trials."""

    scene: str
    below_best: float
    """Under that of the best fixed loading in hindsight, which trains without any outliers."""
    below_plain: float
    """Under that of delay-and-sum."""
    target_gain: float
    """In dB over delay-and-sum's."""
    false_alarms: float | None
    """Over the rate asked for. A target that stays in the training counts as noise."""
    cover: float | None


class Summary(NamedTuple):
    """Of one family."""

    below_best: float
    worst_below_best: float
    worst_below_plain: float
    worst_target_gain: float
    false_alarms: float | None
    cover: float | None

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Summary":
        judged = [score for score in scores if score.cover is not None]
        return cls(
            np.mean([score.below_best for score in scores]),
            max(score.below_best for score in scores),
            max(score.below_plain for score in scores),
            min(score.target_gain for score in scores),
            np.mean([score.false_alarms for score in judged]) if judged else None,
            np.mean([score.cover for score in judged]) if judged else None,
        )

    @property
    def met(self) -> bool:
        return bool(
            self.below_best <= 1
            and self.worst_below_plain <= 1
            and self.worst_target_gain >= -1.5
            and (self.false_alarms or 0) <= 2
            and (self.cover or 1) >= 0.9
        )


@dataclass
class Scene:
    rng: np.random.Generator
    positions: Array
    """In wavelengths."""
    window: int
    jammers_db: Array
    notes: list[str] = field(default_factory=list)
    gain_error: float = 0.0
    lag_1: float = 0.0
    shape: float | None = None
    """Of the texture's gamma distribution."""
    steady_noise: bool = False
    """Whether the texture spares the thermal noise."""
    glitches: float = 0.0
    other_targets: float = 0.0
    """These two are shares of the training snapshots."""
    late_jammer: bool = False
    target_db: float | None = None
    """Of a target that is in the training, and off the steering vector."""


def gaussian(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] * 0.5**0.5


def _irregular(rng: np.random.Generator, scene: Scene) -> None:
    sensors = len(scene.positions)
    scene.positions = rng.uniform(-1, 1, (sensors, 2)) * sensors**0.5 / 2


def _ring_or_grid(rng: np.random.Generator, scene: Scene) -> None:
    half = len(scene.positions) // 2
    turns = np.arange(2 * half) * np.pi / half
    ring = half / (2 * np.pi) * np.column_stack([np.cos(turns), np.sin(turns)])
    scene.positions = ring if rng.random() < 0.5 else 0.5 * np.array(list(np.ndindex(half, 2)))


def _few(rng: np.random.Generator, scene: Scene) -> None:
    scene.window = 2 * len(scene.jammers_db) + int(rng.integers(6, 12))


def _heavy_tails(rng: np.random.Generator, scene: Scene) -> None:
    scene.shape = log_uniform(rng, 0.1, 2)
    scene.steady_noise = rng.random() < 0.5


def _drawn(name: str, low: float, high: float) -> Family:
    return lambda rng, scene: setattr(scene, name, rng.uniform(low, high))


FAMILIES: dict[str, Family] = {
    "lines": lambda rng, scene: None,
    "rings and grids": _ring_or_grid,
    "random geometries": _irregular,
    "few snapshots": _few,
    "calibration errors": _drawn("gain_error", 0.01, 0.15),
    "correlated snapshots": _drawn("lag_1", 0.5, 0.9),
    "glitches": _drawn("glitches", 0.005, 0.05),
    "other targets": _drawn("other_targets", 0.005, 0.05),
    "a jammer that switches on": lambda rng, scene: setattr(scene, "late_jammer", True),
    "the target in the training": _drawn("target_db", -5, 35),
    "heavy tails": _heavy_tails,
}


def draw(rng: np.random.Generator, families: set[str], longest: int) -> Scene:
    sensors = int(log_uniform(rng, 6, 40))
    window = int(min(log_uniform(rng, 32, 400), longest))
    jammers_db = rng.uniform(10, 50, rng.integers(0, min(sensors // 3, 4) + 1))
    line = np.column_stack([0.5 * np.arange(sensors), np.zeros(sensors)])
    scene = Scene(rng, line, window, jammers_db, sorted(families))
    for name, family in FAMILIES.items():
        if name in families:
            family(rng, scene)
    return scene


def _waves(scene: Scene) -> tuple[Array, Array, Array]:
    """The steering vector, the target's true response, and the jammers' as rows."""
    rng = scene.rng
    bearing = rng.uniform(-45, 45)
    turns = np.arange(-180, 180, 0.05)
    aim = steering.plane_wave(scene.positions, 1, 1, bearing)
    waves = steering.plane_wave(scene.positions, 1, 1, bearing + turns)
    shares = np.abs(waves @ aim.conj() / len(aim)) ** 2
    edge = np.abs(turns[shares < 0.53]).min()
    target = aim if scene.target_db is None else rng.choice(waves[np.abs(turns) < edge])
    jammers = rng.choice(waves[shares < 0.25], len(scene.jammers_db))
    gains = 1 + scene.gain_error * gaussian(rng, len(aim))
    return aim, target * gains, jammers * gains * 10 ** (scene.jammers_db[:, None] / 20)


def _noise(scene: Scene, jammers: Array, count: int, training: bool) -> Array:
    rng = scene.rng
    series = gaussian(rng, count + 50, sum(jammers.shape))
    if training and scene.lag_1:
        series = lfilter([(1 - scene.lag_1**2) ** 0.5], [1, -scene.lag_1], series, axis=0)
    waveforms, thermal = np.split(series[50:], [len(jammers)], axis=1)
    if training and scene.late_jammer:
        waveforms[: -int(rng.integers(4, count // 2 + 2)), :1] = 0
    if scene.shape is None:
        return waveforms @ jammers + thermal
    texture = rng.gamma(scene.shape, 1 / scene.shape, (count, 1)) ** 0.5
    return texture * (waveforms @ jammers) + (1 if scene.steady_noise else texture) * thermal


def _spoilt(scene: Scene, training: Array, target: Array) -> Array:
    rng = scene.rng
    spoilt = training.copy()
    count, sensors = training.shape
    size = np.sqrt(np.mean(np.abs(training) ** 2))
    for row in rng.choice(count, int(np.ceil(scene.glitches * count))):
        spoilt[row, rng.integers(sensors)] = size * log_uniform(rng, 10, 1e4)
    for row in rng.choice(count, int(np.ceil(scene.other_targets * count))):
        spoilt[row] += log_uniform(rng, 3, 300) * gaussian(rng, 1) * target
    return spoilt


def _fixed_weights(training: Array, aim: Array) -> Array:
    """A row for each of the loadings, at any gain."""
    values, vectors = np.linalg.eigh(training.T @ training.conj() / len(training))
    return (aim @ vectors.conj() / (values + _LOADINGS[:, None])) @ vectors.T


def score(scene: Scene) -> Score:
    aim, target, jammers = _waves(scene)
    covariance = jammers.T @ jammers.conj() + np.eye(len(aim))

    def sinr(weights: Array) -> Array:
        noise = np.vecdot(weights, weights @ covariance.T).real
        return 10 * np.log10(np.abs(weights.conj() @ target) ** 2 / noise)

    fixed = []
    trials = []
    for _ in range(_TRIALS):
        training = _noise(scene, jammers, scene.window, training=True)
        beam = Beamformer(aim, scene.window, hop=scene.window)
        if scene.target_db is None:
            beam.train(_spoilt(scene, training, target))
        else:
            training += 10 ** (scene.target_db / 20) * gaussian(scene.rng, scene.window, 1) * target
            beam.update(_spoilt(scene, training, target))
        found = beam.detect(_noise(scene, jammers, _TESTS, training=False), FALSE_ALARM)
        gain = abs(np.vdot(beam.weights, target) * len(aim) / np.vdot(aim, target))
        cover = covered(found.amplitudes, found.amplitude_std)
        trials.append([sinr(beam.weights), 20 * np.log10(gain), found.detected.mean(), cover])
        fixed.append(sinr(_fixed_weights(training, aim)))
    ours, gain, alarms, cover = np.mean(trials, axis=0).tolist()
    judged = scene.target_db is None
    return Score(
        f"{' and '.join(scene.notes)}: {len(aim)} sensors, window {scene.window}, "
        f"jammers of {scene.jammers_db.round().tolist()} dB",
        float(np.mean(fixed, axis=0).max() - ours),
        float(sinr(aim) - ours),
        gain,
        alarms / FALSE_ALARM if judged else None,
        cover if judged else None,
    )
