"""The forecaster beside Burg's method in NumPy, and on many channels beside itself on each."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import Cases, Row
from benchmarks.speed import comparison, race
from streamreg import Forecaster
from streamreg.core.types import Array
from streamreg.simulate import FadingChannel, MimoChannel

COUNT, HORIZON = 16_384, 10
THINNING = 16  # each of Burg's forecasts costs the same, so only some are timed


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
    y = FadingChannel(seed=seed).samples(0, COUNT + HORIZON)
    stops = np.arange(300, COUNT, THINNING)

    def peer() -> Array:
        return np.array([burg_forecast(y[stop - 300 : stop], 32, HORIZON) for stop in stops])

    def ours(size: int) -> Array:
        update = Forecaster(HORIZON).update
        return np.concatenate(
            [update(y[at : at + size]).prediction for at in range(0, COUNT, size)]
        )

    def check(every: Array, theirs: Array) -> None:
        truth = y[stops - 1 + HORIZON]
        assert np.linalg.norm(every[stops - 1] - truth) < np.linalg.norm(theirs - truth)

    for size, calls in (COUNT, "one block"), (64, "64 samples a call"), (1, "one sample a call"):
        rate, thinned = race(COUNT, partial(ours, size), [peer], check)
        rates = rate, thinned * len(stops) / COUNT
        work, rival = f"`Forecaster`, defaults, {calls}", "NumPy: Burg 32 on 300 samples, refitted"
        yield comparison(work, rival, rates, 10)


def related_channels(seed: int) -> Iterator[Row]:
    y = MimoChannel(seed=seed).samples(0, 4096).reshape(4096, -1)
    some = y[:, ::THINNING]

    def ours() -> Array:
        return Forecaster(HORIZON).update(y).prediction[:, ::THINNING]

    def peer() -> Array:
        return np.column_stack([Forecaster(HORIZON).update(each).prediction for each in some.T])

    def check(*forecasts: Array) -> None:
        errors = [
            np.linalg.norm(made[1024:-HORIZON] - some[1024 + HORIZON :]) for made in forecasts
        ]
        assert errors[0] < errors[1]

    rate, thinned = race(len(y), ours, [peer], check)
    work = "`Forecaster`, defaults, 128 related channels"
    yield comparison(work, "The same channels one by one", (rate, thinned / THINNING), 5)


CASES: Cases = {"forecaster": forecaster, "forecaster-joint": related_channels}
