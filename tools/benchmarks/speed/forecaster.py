"""The forecaster beside Burg's method in NumPy."""

from collections.abc import Iterator

import numpy as np

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import Forecaster
from streamreg._types import Array
from streamreg.simulate import FadingChannel


def burg_forecast(window: Array, order: int, horizon: int) -> complex:
    forward, backward = window[1:], window[:-1]
    polynomial = np.zeros(order + 1, complex)
    polynomial[0] = 1
    for m in range(1, order + 1):
        energy = np.vdot(forward, forward).real + np.vdot(backward, backward).real
        reflection = -2 * np.vdot(backward, forward) / energy
        forward, backward = (
            (forward + reflection * backward)[1:],
            (backward + reflection.conjugate() * forward)[:-1],
        )
        polynomial[1 : m + 1] += reflection * polynomial[m - 1 :: -1].conj()
    series, taps = np.append(window[-order:], np.zeros(horizon)), -polynomial[:0:-1]
    for step in range(horizon):
        series[order + step] = taps @ series[step : order + step]
    return complex(series[-1])


def forecaster(seed: int) -> Iterator[Row]:
    count, horizon = 10_000, 10
    y = FadingChannel(seed=seed).samples(0, count + horizon)

    def peer() -> Array:
        windows = (y[max(stop - 300, 0) : max(stop, 64)] for stop in range(1, count + 1))
        return np.array([burg_forecast(window, 32, horizon) for window in windows])

    def check(ours: Array, theirs: Array) -> None:
        errors = [np.linalg.norm((made - y[horizon:])[300:]) for made in (ours, theirs)]
        assert errors[0] < errors[1]

    rates = race(count, lambda: Forecaster(horizon).update(y[:count]).prediction, [peer], check)
    yield comparison("`Forecaster`, defaults", "NumPy: Burg 32 on 300 samples, refitted", rates, 10)


CASES: Cases = {"forecaster": forecaster}
