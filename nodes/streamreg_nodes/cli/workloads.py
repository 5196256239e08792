"""Small streams that take the estimators through all their kernels, which compiles those.

A kernel is compiled once for each set of argument types, whatever the sizes. So each workload is
run on real and on complex data, with every setting and kind of input that leads to another kernel.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import streamreg
from streamreg._simd.cache import UNSTORED
from streamreg._simd.jit import on_compile
from streamreg.arrays.settings import RULES as LOADING_RULES
from streamreg.core.common_settings import PENALTY_RULES
from streamreg.core.types import Array
from streamreg.simulate import PlaneWaves

_ROWS = 1000
_TONES = [0.05, 0.11]


def _noise(real: bool, *shape: int) -> Array:
    parts = np.random.default_rng(0).normal(size=(*shape, 2))
    return parts[..., 0].copy() if real else parts @ np.array([1, 1j])


def _channels(real: bool, count: int) -> Array:
    """Tones in noise that is white at first, and then coloured."""
    tones = np.exp(2j * np.pi * np.outer(np.arange(_ROWS), _TONES)).sum(axis=1, keepdims=True)
    noise = _noise(real, _ROWS, count)
    noise[_ROWS // 2 :] = noise[_ROWS // 2 :].cumsum(axis=0)
    return np.asarray((tones.real if real else tones) + 0.05 * noise)


def _spoilt(samples: Array) -> Array:
    """With outliers and gaps."""
    spoilt = samples.copy()
    spoilt[[3, 300, 800]] = 1000
    spoilt[[200, 700, 701]] = np.nan
    return spoilt


def _uneven_times() -> Array:
    return np.arange(_ROWS) + 0.3 * np.sin(np.arange(_ROWS))


def _rule(name: str) -> dict[str, Any]:
    return {"penalty": name, "noise_variance": 1.0 if name == "discrepancy" else None}


def _feed(estimator: Any, *series: Array) -> None:
    """Half in a block, a few rows one by one, and the rest in a block."""
    half = _ROWS // 2
    for parts in zip(*(np.split(each, range(half, half + 4)) for each in series), strict=True):
        estimator.update(*parts)


def track(real: bool) -> None:
    one = _spoilt(_channels(real, 1)[:, 0])
    variations: list[dict[str, Any]] = [{}, {"hop": 50}, {"error_bars": False}, {"trend": True}]
    variations += [{"hop": 10, "envelope": 1}, {"hop": 10, "prior_cov": [1, 2]}]
    variations += [{"hop": 10, "taper": ("kaiser", 8)}]
    variations += [{"hop": 10, **_rule(name)} for name in PENALTY_RULES]
    for settings in variations:
        for samples in (one, _spoilt(_channels(real, 3))):
            _feed(streamreg.SinusoidTracker(_TONES, 100, **settings), samples)
    streamreg.SinusoidTracker(_TONES, 100).update(one, times=_uneven_times())
    _feed(streamreg.SinusoidTracker(np.arange(1, 41) / 100, 200), one)
    following = streamreg.SinusoidTracker(_TONES, 100, follow=True)
    _feed(following, one)
    following.predict(_ROWS)
    _feed(streamreg.SinusoidTracker("auto", 100), one)
    one.flags.writeable = False  # as the samples of a file are, which is another type to numba
    _feed(streamreg.SinusoidTracker(_TONES, 100), one)


def regress(real: bool) -> None:
    X = _noise(real, _ROWS, 3)
    y = X.sum(axis=1) + _channels(real, 1)[:, 0]
    for name in PENALTY_RULES:
        model = streamreg.WindowRidge(100, hop=10, **_rule(name))
        _feed(model, X, _spoilt(y))
        model.predict(X[:2], std=True)
        model.curve()
        streamreg.ridge(X, y, **_rule(name))
        streamreg.penalty_curve(X, y, name, noise_variance=1.0)


def forecast(real: bool) -> None:
    for count in (1, 16):
        samples = _spoilt(_channels(real, count))
        _feed(streamreg.Forecaster(5, window=256), samples)
        _feed(streamreg.Forecaster(5, window=64, seasons=[20]), samples)
        streamreg.Forecaster(5, window=64).update(samples, times=_uneven_times())


def beamform(real: bool) -> None:
    for sensors in (8, 40):
        aim = np.ones(sensors)
        white = _noise(real, 40, sensors)
        for snapshots in (white, white.cumsum(axis=0)):
            for rule in LOADING_RULES:
                streamreg.Beamformer(aim, 32, rule).update(snapshots)
    for loading in ("ml", "bayes"):
        streamreg.beamform(white[0], aim, white[1:], loading=loading, use_test=True)
    if real:
        positions = [[0, 0], [1, 0], [0, 1]]
        sound = PlaneWaves(positions, 1).samples(0, 4000)
        streamreg.BearingTracker(positions, 1, 1).update(sound)
        streamreg.WidebandBeamformer(positions, 1, 1, bearing=60).update(sound)


WORKLOADS: dict[str, Callable[[bool], None]] = {
    each.__name__: each for each in (track, regress, forecast, beamform)
}


def _run(name: str, data: str) -> None:
    def check_stored() -> None:
        if UNSTORED:
            sys.exit("kernels cannot be stored; set NUMBA_CACHE_DIR to a folder that is writable")

    on_compile(check_stored)
    WORKLOADS[name](data == "real")
    check_stored()


if __name__ == "__main__":
    _run(*sys.argv[1:])
