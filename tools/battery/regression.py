"""The scenes of streaming regression."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from battery import Family, Score, apply, covered, disturbances, log_uniform, rms
from streamreg import Estimates, WindowRidge
from streamreg.core.types import Array

_WINDOWS = 14  # in a scene
_SETTLING = 3  # windows before any is scored


@dataclass
class Scene:
    real: bool
    window: int
    X: Array
    amplitudes: Array
    """As (time, columns)."""
    level: float
    """The RMS of the noise."""
    noise: Array
    """Of unit power."""
    settings: dict[str, Any]
    steps: list[int] = field(default_factory=list)
    spoilt: Array | None = None
    """`rows`, with outliers."""
    families: Collection[str] = ()

    def __str__(self) -> str:
        return (
            f"{' + '.join(sorted(self.families))}: {'real' if self.real else 'complex'}, "
            f"{self.X.shape[1]} columns, {-20 * np.log10(self.level):.0f} dB, {self.settings}"
        )

    @property
    def size(self) -> int:
        return len(self.X)

    def rows(self) -> Array:
        """The columns and then y."""
        y = (self.X * self.amplitudes).sum(axis=1) + self.level * self.noise
        return np.column_stack([self.X, y + 3 * self.settings["intercept"]])

    def scored(self, index: Array) -> Array:
        """Which rows count: not those with a step in their window, or a tenth of one before."""
        counts = index >= _SETTLING * self.window
        for step in self.steps:
            counts &= (index < step) | (index >= step + 1.1 * self.window)
        return counts


def _set_columns(rng: np.random.Generator, scene: Scene, count: int) -> None:
    scene.X = disturbances.white(rng, (scene.size, count), scene.real)
    amplitudes = disturbances.white(rng, count, scene.real)
    scene.amplitudes = np.tile(amplitudes / np.linalg.norm(amplitudes), (scene.size, 1))


def _many_columns(rng: np.random.Generator, scene: Scene) -> None:
    _set_columns(rng, scene, min(round(scene.window * rng.uniform(0.3, 0.75)), 64))


def _slow_columns(rng: np.random.Generator, scene: Scene) -> None:
    for column in scene.X.T:
        column[:] = disturbances.red(rng, scene.size, scene.real)


def _tone_columns(rng: np.random.Generator, scene: Scene) -> None:
    count = scene.X.shape[1]
    frequencies = (np.arange(count) + rng.uniform(0.3, 0.7, count)) / (2 * count)
    phasors = np.exp(2j * np.pi * np.outer(np.arange(scene.size), frequencies))
    scene.X = phasors.real * 2**0.5 if scene.real else phasors


def _sparse_column(rng: np.random.Generator, scene: Scene) -> None:
    """It is 0 but for 8 to 30 events in a window, whose response is far above the others'."""
    events = rng.uniform(size=scene.size) < min(log_uniform(rng, 8, 30) / scene.window, 0.4)
    scene.X[:, 0] = events * log_uniform(rng, 1, 30) * rng.lognormal(0, 0.5, scene.size)


def _staircase(rng: np.random.Generator, scene: Scene) -> None:
    """A calibration in 1/f noise: one column is held at each of a window's 4 to 12 levels."""
    count = rng.integers(4, 13)
    levels = np.linspace(-1.5, 1.5, count)
    levels = rng.permutation(levels) if rng.integers(2) else levels
    scene.X[:, 0] = levels[np.arange(scene.size) * count // scene.window % count]
    _flicker(rng, scene)


def _collinear(rng: np.random.Generator, scene: Scene) -> None:
    scene.X = scene.X[:, :1] + log_uniform(rng, 0.01, 0.5) * scene.X


def _scales(rng: np.random.Generator, scene: Scene) -> None:
    units = log_uniform(rng, 0.03, 30, scene.X.shape[1])
    scene.X = scene.X * units
    scene.amplitudes = scene.amplitudes / units


def _decades(rng: np.random.Generator, scene: Scene) -> None:
    scene.amplitudes[:, 1:] *= log_uniform(rng, 1e-3, 1, scene.X.shape[1] - 1)


def _forgetting(rng: np.random.Generator, scene: Scene) -> None:
    # Its weights have the variance of the window's, and may sum to less than the columns.
    scene.settings["forgetting"] = 1 - 2 / scene.settings.pop("window")


def _steps(rng: np.random.Generator, scene: Scene) -> None:
    if "window" in scene.settings:  # a fading memory never lets a step pass
        scene.steps = [int(scene.window * (start + rng.uniform())) for start in (4, 7, 10)]
        for step, factor in zip(scene.steps, rng.permutation([0.1, 10, -1]), strict=True):
            scene.amplitudes[step:] *= factor


def _red(rng: np.random.Generator, scene: Scene) -> None:
    scene.noise = disturbances.red(rng, scene.size, scene.real)


def _resonant(rng: np.random.Generator, scene: Scene) -> None:
    scene.noise = disturbances.resonant(rng, scene.size, scene.real)


def _flicker(rng: np.random.Generator, scene: Scene) -> None:
    scene.noise = disturbances.flicker(rng, scene.size, scene.real)


def _unequal(rng: np.random.Generator, scene: Scene) -> None:
    """Noise that grows with one column or with the reading, as its root or in proportion."""
    driver = scene.X[:, 0] if rng.integers(2) else scene.X @ scene.amplitudes[0]
    sizes = (np.abs(driver) / rms(driver)) ** rng.choice([0.5, 1]) + log_uniform(rng, 0.03, 0.5)
    scene.noise = scene.noise * sizes / rms(sizes)


def _drift(rng: np.random.Generator, scene: Scene) -> None:
    path = disturbances.drift(rng, scene.size, scene.window, scene.real)
    scene.noise = scene.noise + log_uniform(rng, 0.3, 30) / scene.level * path


def _unlisted_tone(rng: np.random.Generator, scene: Scene) -> None:
    phasor = np.exp(2j * np.pi * (rng.uniform(0.01, 0.49) * np.arange(scene.size) + rng.uniform()))
    tone = phasor.real if scene.real else phasor
    scene.noise = scene.noise + log_uniform(rng, 0.3, 30) / scene.level * tone


def _delays(rng: np.random.Generator, scene: Scene) -> None:
    """The columns of an adaptive filter."""
    count = scene.X.shape[1]
    series = disturbances.resonant(rng, scene.size + count - 1, scene.real)
    scene.X = np.array(sliding_window_view(series, count)[:, ::-1])


def _gaps(rng: np.random.Generator, scene: Scene) -> None:
    scene.noise = np.where(disturbances.gaps(rng, scene.size, scene.window), np.nan, scene.noise)


def _outliers(rng: np.random.Generator, scene: Scene) -> None:
    scene.spoilt = scene.rows()
    column = scene.spoilt[:, rng.choice([-1, -1, 0])]
    known = np.isfinite(column)
    noise = max(scene.level, np.std(column[known]))
    column[known] = disturbances.with_outliers(rng, column[known], noise, scene.window)


FAMILIES: dict[str, Family] = {  # applied in this order
    "white noise": lambda rng, scene: None,
    "few rows": lambda rng, scene: None,
    "many columns": _many_columns,
    "slow columns": _slow_columns,
    "tones as columns": _tone_columns,
    "delays as columns": _delays,
    "a sparse column": _sparse_column,
    "a staircase": _staircase,
    "collinear columns": _collinear,
    "columns in different units": _scales,
    "three decades": _decades,
    "forgetting": _forgetting,
    "steps": _steps,
    "red noise": _red,
    "resonant noise": _resonant,
    "flicker noise": _flicker,
    "unequal noise": _unequal,
    "drift": _drift,
    "an unlisted tone": _unlisted_tone,
    "gaps": _gaps,
    "outliers": _outliers,
}


def draw(rng: np.random.Generator, families: Collection[str], longest: int) -> Scene:
    real = bool(rng.integers(2))
    window = round(log_uniform(rng, 16, 32 if "few rows" in families else longest))
    size = _WINDOWS * window
    level = 10 ** (-rng.uniform(-10, 80) / 20)
    noise = disturbances.white(rng, size, real)
    settings = {"window": window, "intercept": bool(rng.integers(2)), "hop": max(window // 10, 1)}
    scene = Scene(real, window, np.empty((size, 0)), np.empty(0), level, noise, settings)
    scene.families = families
    _set_columns(rng, scene, round(log_uniform(rng, 1, min(window / 4, 12))))
    apply(rng, scene, FAMILIES, families)
    return scene


def score(scene: Scene) -> Score:
    def regress(rows: Array, **changes: Any) -> Estimates:
        estimates = WindowRidge(**scene.settings, **changes).update(rows[:, :-1], rows[:, -1])
        return estimates[scene.scored(estimates.index)]

    def errors(estimates: Estimates) -> Array:
        return estimates.amplitudes - scene.amplitudes[estimates.index]

    rows = scene.rows() if scene.spoilt is None else scene.spoilt
    estimates = regress(rows)
    error = rms(errors(estimates))
    return Score(
        str(scene),
        error / rms(errors(regress(rows, penalty=0))),
        covered(errors(estimates), estimates.amplitude_std),
        over_clean=None if scene.spoilt is None else error / rms(errors(regress(scene.rows()))),
    )
