"""The tracker on a distorted supply, with a window of whole cycles.

Harmonics that are not listed then leave least squares no error at all, so any slip shows.
"""

from collections.abc import Collection

import numpy as np

from battery import Family, apply, disturbances, tones
from battery.tones import Scene

score = tones.score

_SAMPLES_IN_A_CYCLE = (16, 20, 32, 50, 64, 100, 128, 200)
_CYCLES = (1, 2, 3, 4, 5, 10, 12, 20)
_SHORTEST = 32
_LISTED = ([1], [3], [1, 3], [1, 3, 5])


def _disturbed(scene: Scene) -> slice:
    return slice(*scene.steps)


def _sag(rng: np.random.Generator, scene: Scene) -> None:
    """Or a swell, of the whole wave or of its fundamental."""
    count = rng.choice([1, len(scene.frequencies)])
    scene.amplitudes[_disturbed(scene), :count] *= rng.choice([0.1, 0.5, 0.9, 1.2, 3])


def _phase_jump(rng: np.random.Generator, scene: Scene) -> None:
    orders = scene.frequencies / scene.frequencies[0]
    scene.amplitudes[_disturbed(scene)] *= np.exp(1j * orders * rng.choice([0.17, 1]))


def _mean_step(rng: np.random.Generator, scene: Scene) -> None:
    scene.interference[_disturbed(scene)] += rng.choice([-0.9, -0.1, 0.2, 2])


_STEPS: dict[str, Family] = {"a sag": _sag, "a phase jump": _phase_jump, "a DC step": _mean_step}
_FAULTS = {name: tones.FAMILIES[name] for name in ("gaps", "outliers")}
FAMILIES: dict[str, Family] = {"steady": lambda rng, scene: None, **_STEPS, **_FAULTS}


def draw(rng: np.random.Generator, families: Collection[str], longest: int) -> Scene:
    shapes = [(period, period * count) for period in _SAMPLES_IN_A_CYCLE for count in _CYCLES]
    period, window = rng.choice([shape for shape in shapes if _SHORTEST <= shape[1] <= longest])
    highest = min(period // 2, rng.choice([6, 8, 14, 40]))
    orders = np.array([order for order in range(1, highest) if order % 2 or rng.random() < 0.2])
    sizes = rng.choice([0.01, 0.05, 0.3], len(orders)) * rng.uniform(0.2, 1, len(orders))
    sizes[0] = 1
    size = max(14 * window, 2500)
    real = rng.random() < 0.75
    scene = Scene(
        real=real,
        window=int(window),
        frequencies=orders / period,
        amplitudes=np.tile(sizes * np.exp(2j * np.pi * rng.random(len(orders))), (size, 1)),
        level=10 ** (-rng.uniform(20, 80) / 20),
        noise=disturbances.white(rng, size, real),
        interference=np.zeros(size),
        families=families,
    )
    if not _STEPS.keys().isdisjoint(families):
        scene.steps = [int(share * size + rng.integers(window)) for share in (0.3, 0.65)]
    apply(rng, scene, _STEPS, families)
    listed = np.isin(orders, _LISTED[rng.integers(len(_LISTED))])
    others = tones.summed(scene.frequencies[~listed], scene.amplitudes[:, ~listed], real)
    scene.interference = scene.interference + others
    scene.frequencies = scene.frequencies[listed]
    scene.amplitudes = scene.amplitudes[:, listed]
    apply(rng, scene, _FAULTS, families)
    return scene
