"""The tracker's scenes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from battery import DOMINANT, Family, Score, apply, covered, disturbances, log_uniform, rms
from streamreg import Estimates, SinusoidTracker
from streamreg.core.types import Array, Floats

_WINDOWS = 12  # in a scene
_SETTLING = 2  # windows before any is scored
_REMOVABLE = {"drift", "offset", "unlisted tones", "unlisted harmonics"}  # by a filter


@dataclass
class Scene:
    real: bool
    window: int
    frequencies: Floats
    amplitudes: Array
    """As (time, tones)."""
    level: float
    """The RMS of the noise."""
    noise: Array
    """Of unit power."""
    interference: Array | float = 0.0
    """Drift, an offset and tones that are not listed."""
    convert: Callable[[Array], Array] = np.asarray
    """What a converter makes of the tones and the noise."""
    distortion: Array | float = 0.0
    """What that adds to the amplitudes, as (time, tones)."""
    steps: list[int] = field(default_factory=list)
    lost: Array | None = None
    spoil: Callable[[Array], Array] | None = None
    families: Collection[str] = ()

    def __str__(self) -> str:
        return (
            f"{' + '.join(sorted(self.families))}: {'real' if self.real else 'complex'}, "
            f"window {self.window}, {len(self.frequencies)} tones, "
            f"{-20 * np.log10(self.level):.0f} dB"
        )

    @property
    def size(self) -> int:
        return len(self.amplitudes)

    @property
    def hop(self) -> int:
        return max(self.window // 10, 1)

    def samples(self, interference: bool = True) -> Array:
        """Without outliers."""
        tones = summed(self.frequencies, self.amplitudes, self.real)
        samples = self.convert(tones + self.level * self.noise)
        samples = samples + (self.interference if interference else 0)
        return samples if self.lost is None else np.where(self.lost, np.nan, samples)

    def scored(self, index: Array) -> Array:
        """Which rows count: not those with a step in their window, or a tenth of one before."""
        counts = index >= _SETTLING * self.window
        for step in self.steps:
            counts &= (index < step) | (index >= step + self.window + self.hop)
        return counts


def summed(frequencies: Floats, amplitudes: Array, real: bool) -> Array:
    phasors = np.exp(2j * np.pi * np.outer(np.arange(len(amplitudes)), frequencies))
    total = (amplitudes * phasors).sum(axis=1)
    return total.real if real else total


def _apart(rng: np.random.Generator, scene: Scene, count: int) -> Floats:
    """Up to `count` frequencies, two bins or more from the scene's, each other, 0 and ½."""
    taken = [0, 0.5, -0.5, *scene.frequencies]
    for _ in range(20 * count):
        frequency = (
            log_uniform(rng, 2 / scene.window, 0.5) if rng.integers(2) else rng.uniform(0, 0.5)
        )
        frequency *= 1 if scene.real else rng.choice([-1, 1])
        if np.abs(np.subtract(taken, frequency)).min() * scene.window >= 2:
            taken.append(frequency)
    return np.array(taken[3 + len(scene.frequencies) :][:count])


def _set_tones(rng: np.random.Generator, scene: Scene, frequencies: Floats) -> None:
    amplitudes = np.exp(2j * np.pi * rng.uniform(size=len(frequencies)))
    amplitudes *= rng.uniform(0.5, 1.5, len(frequencies))
    scene.frequencies = frequencies
    scene.amplitudes = np.tile(amplitudes, (scene.size, 1))


def _many_tones(rng: np.random.Generator, scene: Scene) -> None:
    more = _apart(rng, scene, min(int(rng.integers(8, 40)), scene.window // 16))
    _set_tones(rng, scene, np.append(scene.frequencies, more))


def _close_tones(rng: np.random.Generator, scene: Scene) -> None:
    spacing = log_uniform(rng, 1 / 40, 0.8) / scene.window
    cluster = scene.frequencies[0] + spacing * np.arange(1, rng.integers(2, 4))
    _set_tones(rng, scene, np.append(scene.frequencies, cluster))


def _decades(rng: np.random.Generator, scene: Scene) -> None:
    _set_tones(
        rng, scene, np.append(scene.frequencies, _apart(rng, scene, min(scene.window // 32, 3)))
    )
    scene.amplitudes[:, 1:] *= log_uniform(rng, 1e-3, 1, len(scene.frequencies) - 1)


def _steps(rng: np.random.Generator, scene: Scene) -> None:
    scene.steps = [int(scene.window * (start + rng.uniform())) for start in (2, 5, 8)]
    for step, factor in zip(scene.steps, rng.permutation([0.1, 10, np.exp(1j)]), strict=True):
        scene.amplitudes[step:, : rng.choice([1, len(scene.frequencies)])] *= factor


def _red(rng: np.random.Generator, scene: Scene) -> None:
    scene.noise = disturbances.red(rng, scene.size, scene.real)


def _resonant(rng: np.random.Generator, scene: Scene) -> None:
    scene.noise = disturbances.resonant(rng, scene.size, scene.real)


def _band(rng: np.random.Generator, scene: Scene) -> None:
    """The first tone lies in the band, which is four bins wide or more."""
    width = log_uniform(rng, max(4 / scene.window, 0.02), 0.3)
    centre = scene.frequencies[0] + rng.uniform(-0.5, 0.5) * width
    scene.noise = disturbances.band(rng, scene.size, scene.real, centre, width)


def _drift(rng: np.random.Generator, scene: Scene) -> None:
    path = disturbances.drift(rng, scene.size, scene.window, scene.real)
    scene.interference = scene.interference + log_uniform(rng, 0.3, 100) * path


def _offset(rng: np.random.Generator, scene: Scene) -> None:
    scene.interference = scene.interference + log_uniform(rng, 1, 1000) * disturbances.white(
        rng, 1, scene.real
    )


def _unlisted(rng: np.random.Generator, scene: Scene) -> None:
    frequencies = _apart(rng, scene, min(int(rng.integers(1, 4)), scene.window // 16))
    amplitudes = log_uniform(rng, 0.3, 50) * disturbances.white(rng, len(frequencies), real=False)
    scene.interference = scene.interference + summed(
        frequencies, np.tile(amplitudes, (scene.size, 1)), scene.real
    )


def _at_the_tones(scene: Scene, samples: Array) -> Array:
    """What lies at a listed frequency, even by aliasing, is part of that tone to any method."""
    columns = np.exp(2j * np.pi * np.outer(np.arange(scene.size), scene.frequencies))
    columns = np.hstack([columns, columns.conj()]) if scene.real else columns
    amplitudes = np.empty_like(scene.amplitudes)
    for start, stop in pairwise([0, *scene.steps, scene.size]):
        part = samples[start:stop]
        fit = np.linalg.lstsq(columns[start:stop], part - part.mean())[0]
        amplitudes[start:stop] = fit[: len(scene.frequencies)] * (2 if scene.real else 1)
    return amplitudes


def _add_wave(scene: Scene, wave: Array) -> None:
    amplitudes = _at_the_tones(scene, wave)
    scene.amplitudes += amplitudes
    scene.interference = (
        scene.interference + wave - summed(scene.frequencies, amplitudes, scene.real)
    )


def _pulses(rng: np.random.Generator, scene: Scene) -> None:
    """The first tone gains a train of pulses. Its other harmonics are not listed."""
    cycles = np.arange(scene.size) * scene.frequencies[0]
    height = log_uniform(rng, 0.3, 10)
    # A pulse narrower than a sample would be missed in some cycles.
    duty = max(rng.uniform(0.05, 0.5), abs(scene.frequencies[0]))
    _add_wave(scene, height * (cycles % 1 < duty))


def _waveform(rng: np.random.Generator, scene: Scene) -> None:
    """The slowest tone gains the sharp edges of a switched load or a tachometer."""
    wave = disturbances.sharp_wave(rng, scene.size, np.abs(scene.frequencies).min())
    _add_wave(scene, log_uniform(rng, 0.3, 10) * wave)


def _unlisted_pulses(rng: np.random.Generator, scene: Scene) -> None:
    wave = disturbances.sharp_wave(rng, scene.size, log_uniform(rng, 2 / scene.window, 0.2))
    scene.interference = scene.interference + log_uniform(rng, 0.3, 10) * wave


def _harmonics(rng: np.random.Generator, scene: Scene) -> None:
    """A shaft's, which are too many for a short filter. Some windows hold whole turns."""
    turns = max(scene.window / rng.uniform(20, 80), rng.uniform(2.1, 2.9))
    whole = rng.integers(2)
    shaft = (round(turns) if whole else turns) / scene.window
    others = np.arange(shaft, 0.5 - 1 / scene.window, shaft)
    nearest = np.abs(others[:, None] - np.abs(scene.frequencies[0])).argmin()
    scene.frequencies[0] = others[nearest]
    others = others[np.abs(others[:, None] - np.abs(scene.frequencies)).min(1) * scene.window > 1.9]
    amplitudes = log_uniform(rng, 0.1, 3) * disturbances.white(rng, len(others), real=False)
    phases = 2 * np.pi * np.outer(np.arange(scene.size), others)
    comb = np.exp(1j * phases) @ amplitudes
    scene.interference = scene.interference + (comb.real if scene.real else comb)


def _convert(scene: Scene, read: Callable[[Floats], Floats]) -> None:
    exact = summed(scene.frequencies, scene.amplitudes, scene.real) + scene.level * scene.noise
    scene.convert = (
        read if scene.real else lambda values: read(values.real) + 1j * read(values.imag)
    )
    scene.distortion = _at_the_tones(scene, scene.convert(exact) - exact)


def _peak(scene: Scene, share: float) -> float:
    """What that share of the samples exceed, in the stretch between steps where that is least."""
    parts = np.split(np.abs(scene.samples(interference=False).real), scene.steps)
    return float(min(np.nanquantile(part, 1 - share) for part in parts))


def _quantised(rng: np.random.Generator, scene: Scene) -> None:
    """From fine steps to ones so coarse that the reading seldom changes."""
    step = log_uniform(rng, 0.02, 2) * _peak(scene, 0.05)
    _convert(scene, lambda values: step * np.round(values / step))


def _clipped(rng: np.random.Generator, scene: Scene) -> None:
    limit = _peak(scene, log_uniform(rng, 0.004, 0.4))
    _convert(scene, lambda values: np.clip(values, -limit, limit))


def _gaps(rng: np.random.Generator, scene: Scene) -> None:
    scene.lost = disturbances.gaps(rng, scene.size, scene.window)


def _outliers(rng: np.random.Generator, scene: Scene) -> None:
    clean = scene.samples()
    spoilt = disturbances.with_outliers(rng, np.nan_to_num(clean), scene.level, scene.window)
    scene.spoil = partial(np.where, spoilt != np.nan_to_num(clean), spoilt)


FAMILIES: dict[str, Family] = {  # applied in this order
    "white noise": lambda rng, scene: None,
    "few rows": lambda rng, scene: None,
    "unlisted harmonics": _harmonics,
    "many tones": _many_tones,
    "close tones": _close_tones,
    "three decades": _decades,
    "steps and sags": _steps,
    "red noise": _red,
    "resonant noise": _resonant,
    "band of noise": _band,
    "drift": _drift,
    "offset": _offset,
    "unlisted tones": _unlisted,
    "pulses every cycle": _pulses,
    "sharp waveforms": _waveform,
    "unlisted pulses": _unlisted_pulses,
    "quantised": _quantised,
    "clipped": _clipped,
    "gaps": _gaps,
    "outliers": _outliers,
}


def draw(rng: np.random.Generator, families: Collection[str], longest: int) -> Scene:
    real = bool(rng.integers(2))
    window = round(log_uniform(rng, 16, 32 if "few rows" in families else longest))
    size = _WINDOWS * window
    level = 10 ** (-rng.uniform(-10, 80) / 20)
    noise = disturbances.white(rng, size, real)
    scene = Scene(real, window, np.empty(0), np.empty((size, 0)), level, noise, families=families)
    _set_tones(rng, scene, _apart(rng, scene, min(int(rng.integers(1, 5)), window // 16)))
    apply(rng, scene, FAMILIES, families)
    return scene


def track(scene: Scene, samples: Array, penalty: float | str = "auto") -> Estimates:
    return SinusoidTracker(scene.frequencies, scene.window, penalty, hop=scene.hop).update(samples)


def score(scene: Scene, method: Callable[[Scene, Array], Estimates] = track) -> Score:
    """`method` gives the estimates to be scored, with `index`, `amplitudes` and `amplitude_std`."""

    def errors(estimates: Estimates, distortion: Array | float = scene.distortion) -> Array:
        rows = scene.scored(estimates.index)
        return (estimates.amplitudes - (scene.amplitudes + distortion)[estimates.index])[rows]

    clean = scene.samples()
    samples = scene.spoil(clean) if scene.spoil else clean
    estimates = method(scene, samples)
    error = rms(errors(estimates))
    naive = rms(errors(track(scene, samples, 0)))
    dominated = False
    if not _REMOVABLE.isdisjoint(scene.families) and not scene.spoil:
        undisturbed = rms(errors(track(scene, scene.samples(interference=False), 0)))
        dominated = naive > DOMINANT * undisturbed and not _walks(scene)
    # A window in which nothing was clipped shows the amplitudes from before the converter.
    misses = np.minimum(abs(errors(estimates)), abs(errors(estimates, 0.0))).astype(complex)
    return Score(
        str(scene),
        error / naive,
        covered(misses, estimates.amplitude_std[scene.scored(estimates.index)]),
        dominated,
        error / rms(errors(method(scene, clean))) if scene.spoil else None,
    )


def _walks(scene: Scene) -> bool:
    """A random walk has power at every tone's own frequency, which no method can take out."""
    steps = np.diff(scene.interference * np.ones(scene.size))
    lagged = np.lib.stride_tricks.sliding_window_view(steps, 9)
    unexplained = lagged[:, 8] - lagged[:, :8] @ np.linalg.lstsq(lagged[:, :8], lagged[:, 8])[0]
    return rms(unexplained) > 1e-4 * rms(steps)
