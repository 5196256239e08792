"""The self-loading beamformer beside a NumPy SVD and a leave-one-out grid."""

import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks import Cases, Row
from benchmarks.speed import ROUNDS, comparison, race
from streamreg import Beamformer
from streamreg.core.types import Array
from streamreg.simulate import LineInterference, StapClutter

WINDOW = 128
HOP = 16
HOPS = 100
_RELEASED_MICROSECONDS = 104


def beamformer(seed: int) -> Iterator[Row]:
    radar = StapClutter(seed=seed)
    snapshots = radar.samples(0, WINDOW + HOP * HOPS)
    target = radar.steering
    stops = range(WINDOW + HOP, len(snapshots) + 1, HOP)

    def ours() -> Array:
        beam = Beamformer(target, window=WINDOW, hop=HOP)
        weights = []
        beam.train(snapshots[:WINDOW])
        for stop in stops:
            beam.train(snapshots[stop - HOP : stop])
            weights.append(beam.weights)
        return np.array(weights)

    def peer() -> Array:
        weights = []
        grid = np.logspace(-8, 2, 41)[:, None]
        for stop in stops:
            U, S, Vh = np.linalg.svd(snapshots[stop - WINDOW : stop].T, full_matrices=False)
            inverse = 1 / (S**2 + grid * S[0] ** 2)
            aim = U.conj().T @ target
            z = S[:, None] * Vh
            alpha = inverse @ np.abs(aim) ** 2
            c = np.abs((inverse * aim.conj()) @ z) ** 2
            h = inverse @ np.abs(z) ** 2
            best = (c / (alpha[:, None] * (1 - h) + c) ** 2).sum(axis=1).argmin()
            weights.append(U @ (inverse[best] * aim) / alpha[best])
        return np.array(weights)

    def check(*results: Array) -> None:
        tuned, gridded = (10 * np.log10(radar.sinr_loss(weights)).mean() for weights in results)
        assert tuned > gridded - 0.1, (tuned, gridded)

    work = "`Beamformer`, `auto`: 64 sensors, window 128, new weights every 16 snapshots"
    yield comparison(work, "NumPy: an SVD and a 41-point `loo`", race(HOPS, ours, [peer], check), 2)


def every_snapshot(seed: int) -> Iterator[Row]:
    line = LineInterference(16, seed=seed)
    beam = Beamformer(line.steering)
    beam.update(line.samples(0, WINDOW))
    times = []
    for block in np.split(line.samples(WINDOW, ROUNDS * 500), ROUNDS):
        began = time.perf_counter()
        beam.update(block)
        times.append((time.perf_counter() - began) / len(block) * 1e6)
    assert line.sinr_loss(beam.weights) > 0.7
    work = "`Beamformer()`: 16 sensors, new weights at every snapshot"
    figures = median(times), _RELEASED_MICROSECONDS
    yield comparison(work, "Release 0.1.0, as published", figures, 0.25, " µs", at_most=True)


CASES: Cases = {"beamformer": beamformer, "beamformer-every-snapshot": every_snapshot}
