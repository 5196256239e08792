"""Put the phasor presets through the tests of IEC/IEEE 60255-118-1, and print the table.

There is one frame a cycle. Each cell has the worst total vector error, frequency error and ROCOF
error, with the limit after each. The limits are those in NIST's PMUCalPostProcessing.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks import verdict
from streamreg import SinusoidTracker
from streamreg.core.types import Floats

RATES = (800, 1000, 4000, 4800, 10_000, 12_800, 44_100, 48_000)
ANY = math.inf
LIMITS = {
    "off nominal": {"P": (1, 0.005, 0.4), "M": (1, 0.005, 0.1)},
    "harmonics": {"P": (1, 0.005, 0.4), "M": (1, 0.025, ANY)},
    "out of band": {"M": (1.3, 0.01, ANY)},
    "modulation": {"P": (3, 0.06, 2.3), "M": (3, 0.3, 14)},
    "ramp": {"P": (1, 0.01, 0.4), "M": (1, 0.01, 0.2)},
    "step": {"P": (2, 4.5, 6), "M": (7, 14, 14)},
}
"""In %, Hz and Hz/s; for a step, in cycles spent outside the limits of "off nominal"."""
BAND = {"P": 2, "M": 5}  # Hz, of deviation and of modulation
HARMONIC_LEVEL = {"P": 0.01, "M": 0.1}
STEP_PLACES = 20  # within a cycle, which gives the response that much finer than the frames
_STEADY_CYCLES = 40
_SLOPE_STEP = 1e-4  # s


class Meter(NamedTuple):
    phasor: str
    nominal: int
    sample_rate: float


class Scene(NamedTuple):
    """Signals side by side. Each function takes times as a column, and gives one for each."""

    seconds: float
    angle: Callable[[Floats], Floats]
    """In radians, against the nominal cosine."""
    rms: Callable[[Floats], Floats] = np.ones_like
    interference: Callable[[Floats], Floats] = np.zeros_like


class Finding(NamedTuple):
    test: str
    worst: Floats
    limits: tuple[float, ...]

    @property
    def met(self) -> bool:
        return bool((self.worst <= self.limits).all())


def errors(meter: Meter, scene: Scene) -> tuple[Floats, Floats]:
    """Each frame's time, and its three errors, as (frames, signals) and (3, frames, signals)."""
    time = np.arange(round(scene.seconds * meter.sample_rate))[:, None] / meter.sample_rate
    wave = np.cos(2 * np.pi * meter.nominal * time + scene.angle(time))
    samples = math.sqrt(2) * (scene.rms(time) * wave + scene.interference(time))
    tracker = SinusoidTracker([meter.nominal], sample_rate=meter.sample_rate, phasor=meter.phasor)
    frames = tracker.update(samples)
    centre = frames.centre_time
    before, angle, after = (scene.angle(centre + k * _SLOPE_STEP) for k in (-1, 0, 1))
    frequency = meter.nominal + (after - before) / (4 * np.pi * _SLOPE_STEP)
    rocof = (after - 2 * angle + before) / (2 * np.pi * _SLOPE_STEP**2)
    truth = scene.rms(centre) * np.exp(1j * angle)
    measured = frames.rms * np.exp(1j * np.radians(frames.angle_deg))
    misses = [100 * (measured / truth - 1), frames.frequency - frequency, frames.rocof - rocof]
    return centre, np.abs(misses)


def _steady(meter: Meter, offsets: Floats, level: float = 0, others: Floats | int = 0) -> Scene:
    """Fundamentals so far off nominal, each with one other tone."""
    phases = 2.4 * np.arange(len(offsets))
    return Scene(
        _STEADY_CYCLES / meter.nominal,
        angle=lambda t: 2 * np.pi * offsets * t + phases,
        interference=lambda t: level * np.cos(2 * np.pi * others * t + 0.7 * phases),
    )


def off_nominal(meter: Meter) -> Iterator[Scene]:
    yield _steady(meter, np.linspace(-1, 1, 21) * BAND[meter.phasor])


def harmonics(meter: Meter) -> Iterator[Scene]:
    """Those below half the sample rate: an instrument's anti-alias filter stops the others."""
    tones = meter.nominal * np.arange(2.0, 51)
    tones = tones[tones < meter.sample_rate / 2]
    yield _steady(meter, np.zeros(len(tones)), HARMONIC_LEVEL[meter.phasor], tones)


def out_of_band(meter: Meter) -> Iterator[Scene]:
    """From 10 Hz to the second harmonic, more densely beside the band."""
    nominal = meter.nominal
    spacing = np.linspace(0, 1, 25) ** 2
    below = nominal / 2 - spacing * (nominal / 2 - 10)
    tones = np.concatenate([below, nominal * (1.5 + spacing / 2)])
    for offset in (-0.05, 0, 0.05):
        yield _steady(meter, np.full(len(tones), offset * nominal), 0.1, tones)


def modulation(meter: Meter) -> Iterator[Scene]:
    speeds = 2 * np.pi * np.linspace(0.1, BAND[meter.phasor], 10)
    yield Scene(2, angle=lambda t: 0.1 * np.cos(speeds * t - np.pi))
    yield Scene(2, angle=np.zeros_like, rms=lambda t: 1 + 0.1 * np.cos(speeds * t))


def ramp(meter: Meter) -> Iterator[Scene]:
    band = BAND[meter.phasor]
    yield Scene(2 * band, angle=lambda t: np.pi * np.array([1, -1]) * (t - band) ** 2)


def step_response(meter: Meter) -> Floats:
    """The cycles from the first frame outside each limit to the last, rounded up."""
    cycle = 1 / meter.nominal
    at = (_STEADY_CYCLES / 2 + (np.arange(STEP_PLACES) + 0.37) / STEP_PLACES) * cycle
    seconds = _STEADY_CYCLES * cycle
    longest = np.zeros(3)
    for gain, turn in ((0.1, 0), (-0.1, 0), (0, 10), (0, -10)):
        scene = Scene(
            seconds,
            angle=lambda t, turn=turn: np.radians(turn) * (t >= at),
            rms=lambda t, gain=gain: 1 + gain * (t >= at),
        )
        time, misses = errors(meter, scene)
        for k, limit in enumerate(LIMITS["off nominal"][meter.phasor]):
            if len(outside := (time - at)[~(misses[k] <= limit)]):
                longest[k] = max(longest[k], np.ptp(outside) / cycle + 1 / STEP_PLACES)
    return longest


SCENES = {
    "off nominal": off_nominal,
    "harmonics": harmonics,
    "out of band": out_of_band,
    "modulation": modulation,
    "ramp": ramp,
}


def findings(meter: Meter) -> Iterator[Finding]:
    for test, scenes in SCENES.items():
        if limits := LIMITS[test].get(meter.phasor):
            worst = [errors(meter, scene)[1].max(axis=(1, 2)) for scene in scenes(meter)]
            yield Finding(test, np.max(worst, axis=0), limits)
    yield Finding("step", step_response(meter), LIMITS["step"][meter.phasor])


def worst_findings(phasor: str, nominals: list[int], rates: list[float]) -> Iterator[Finding]:
    """Over every pair of a nominal frequency and a sample rate."""
    runs = [findings(Meter(phasor, *pair)) for pair in product(nominals, rates)]
    for alike in zip(*runs, strict=True):
        yield alike[0]._replace(worst=np.max([each.worst for each in alike], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nominal", type=int, nargs="+", default=[50, 60], metavar="HZ")
    parser.add_argument("--sample-rate", type=float, nargs="+", default=RATES, metavar="HZ")
    arguments = parser.parse_args()
    print(
        "| Class | Test | TVE, % | Frequency, Hz | ROCOF, Hz/s | Met |\n|---|---|---|---|---|---|"
    )
    met = True
    for phasor in BAND:
        for finding in worst_findings(phasor, arguments.nominal, arguments.sample_rate):
            cells = [
                f"{worst:.2g}" + (f" ({limit:g})" if limit < ANY else "")
                for worst, limit in zip(finding.worst, finding.limits, strict=True)
            ]
            test = "step, in cycles" if finding.test == "step" else finding.test
            print(f"| {phasor} | {test} | {' | '.join(cells)} | {verdict(finding.met)} |")
            met &= finding.met
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
