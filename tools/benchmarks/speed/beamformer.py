"""The self-loading beamformer beside a NumPy SVD and a leave-one-out grid."""

from collections.abc import Iterator

import numpy as np

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import Beamformer
from streamreg.core.types import Array
from streamreg.simulate import StapClutter

WINDOW, HOP, HOPS = 128, 16, 100


def beamformer(seed: int) -> Iterator[Row]:
    radar = StapClutter(seed=seed)
    snapshots, target = radar.samples(0, WINDOW + HOP * HOPS), radar.steering
    stops = range(WINDOW + HOP, len(snapshots) + 1, HOP)

    def ours() -> Array:
        beam, weights = Beamformer(target, window=WINDOW, hop=HOP), []
        beam.train(snapshots[:WINDOW])
        for stop in stops:
            beam.train(snapshots[stop - HOP : stop])
            weights.append(beam.weights)
        return np.array(weights)

    def peer() -> Array:
        weights, grid = [], np.logspace(-8, 2, 41)[:, None]
        for stop in stops:
            U, S, Vh = np.linalg.svd(snapshots[stop - WINDOW : stop].T, full_matrices=False)
            inverse, aim, z = 1 / (S**2 + grid * S[0] ** 2), U.conj().T @ target, S[:, None] * Vh
            alpha, c = inverse @ np.abs(aim) ** 2, np.abs((inverse * aim.conj()) @ z) ** 2
            h = inverse @ np.abs(z) ** 2
            best = (c / (alpha[:, None] * (1 - h) + c) ** 2).sum(axis=1).argmin()
            weights.append(U @ (inverse[best] * aim) / alpha[best])
        return np.array(weights)

    def check(*results: Array) -> None:
        tuned, gridded = (10 * np.log10(radar.sinr_loss(weights)).mean() for weights in results)
        assert tuned > gridded - 0.1, (tuned, gridded)

    work = "`Beamformer`, `auto`: 64 sensors, window 128, new weights every 16 snapshots"
    yield comparison(work, "NumPy: an SVD and a 41-point `loo`", race(HOPS, ours, [peer], check), 2)


CASES: Cases = {"beamformer": beamformer}
