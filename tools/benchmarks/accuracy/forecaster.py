"""The forecaster beside Burg's method at its best in hindsight, and its intervals."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import battery
from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from streamreg import Estimates, Forecaster
from streamreg.core.types import Array
from streamreg.simulate import FadingChannel

_WINDOW, _SAMPLES = 256, 1200
SHORTWAVE = ("7.85 MHz", "20 MHz", "25 MHz")


def burg(windows: Array, orders: Sequence[int], horizons: Sequence[int]) -> Array:
    """Forecasts (orders, windows, horizons) by Burg's method, fitted to each window."""
    forward, backward = windows[:, 1:], windows[:, :-1]
    polynomial = np.zeros((len(windows), max(orders) + 1), complex)
    polynomial[:, 0], forecasts = 1, []
    for m in range(1, max(orders) + 1):
        energy = np.vecdot(forward, forward).real + np.vecdot(backward, backward).real
        reflection = (-2 * np.vecdot(backward, forward) / energy)[:, None]
        forward, backward = (
            (forward + reflection * backward)[:, 1:],
            (backward + reflection.conj() * forward)[:, :-1],
        )
        polynomial[:, 1 : m + 1] += reflection * polynomial[:, m - 1 :: -1].conj()
        if m in orders:
            series = np.pad(windows[:, -m:].astype(complex), ((0, 0), (0, max(horizons))))
            for step in range(max(horizons)):
                series[:, m + step] = -(polynomial[:, m:0:-1] * series[:, step : m + step]).sum(1)
            forecasts.append(series[:, m - 1 + np.array(horizons)])
    return np.array(forecasts)


def wiener(channel: FadingChannel, windows: Array, horizons: Sequence[int]) -> Array:
    """The best linear forecasts, given the paths' frequencies, mean power and noise level."""
    size = windows.shape[1]
    past = np.exp(2j * np.pi * np.outer(np.arange(size), channel.frequencies))
    future = np.exp(2j * np.pi * np.outer(size - 1 + np.array(horizons), channel.frequencies))
    normal = past.conj().T @ past + channel.true_penalty * np.eye(past.shape[1])
    return windows @ (future @ np.linalg.solve(normal, past.conj().T)).T


def simulated_errors(
    paths: int, seeds: Sequence[int], horizons: Sequence[int], step: int = 8
) -> dict[str, Array]:
    """Each method's error over the signal's power, in dB, at each horizon."""
    ends = np.arange(2 * _WINDOW, _SAMPLES - max(horizons), step)
    errors: dict[str, Array] = {}
    power = 0.0
    for seed in seeds:
        channel = FadingChannel(paths, seed=seed)
        y = channel.samples(0, _SAMPLES)
        windows = sliding_window_view(y, _WINDOW)[ends - _WINDOW + 1]
        truth = y[ends[:, None] + np.array(horizons)]
        power += np.mean(np.abs(truth) ** 2)
        forecasts = {
            "streamreg": Forecaster(horizons, _WINDOW).update(y).prediction[ends],
            "best Burg": burg(windows, (16, 32, 64), horizons),
            "hold-last": y[ends, None],
            "Wiener": wiener(channel, windows, horizons),
        }
        for name, made in forecasts.items():
            errors[name] = errors.get(name, 0) + np.mean(np.abs(made - truth) ** 2, axis=-2)
    errors["best Burg"] = errors["best Burg"].min(axis=0)
    return {name: 10 * np.log10(error / power) for name, error in errors.items()}


def covered(estimates: Estimates, y: Array, horizon: int, start: int) -> float:
    """The percentage of samples within their 95% intervals, for forecasts from `start` on."""
    errors = estimates.prediction[start:-horizon] - y[start + horizon :]
    return 100 * battery.covered(errors, estimates.prediction_std[start:-horizon])


def shortwave_figures(channel: int, step: int = 7) -> tuple[float, float, float]:
    """Our error and the best Burg's in dB, one second ahead; and our intervals' cover."""
    y = np.load(DATA / "hf_channel" / "w2naf_2024-04-08T14_3ch.npy")[:, channel].astype(complex)
    horizon, longest = 10, 1200
    ends = np.arange(longest, len(y) - horizon, step)
    truth, ours = y[ends + horizon], Forecaster(horizon).update(y)

    def decibels(made: Array) -> float:
        error = np.mean(np.abs(made - truth) ** 2, axis=-1).min()
        return float(10 * np.log10(error / np.mean(np.abs(truth) ** 2)))

    def burg_on(size: int) -> Array:
        windows = sliding_window_view(y, size)
        parts = np.array_split(ends - size + 1, len(ends) // 32 + 1)
        return np.hstack([burg(windows[at], (8, 16, 32, 64), [horizon])[..., 0] for at in parts])

    best = min(decibels(burg_on(size)) for size in (128, 300, longest))
    return decibels(ours.prediction[ends]), best, covered(ours, y, horizon, longest)


def simulated(seed: int) -> Iterator[Row]:
    for paths, margin, target in (8, 3, "3 dB better"), (30, 0, "no worse"):
        errors = simulated_errors(paths, range(40 * seed, 40 * seed + 40), [25])
        ours, theirs = errors["streamreg"][0], errors["best Burg"][0]
        yield finding(
            f"`Forecaster(25, window=256)`: 40 channels of {paths} paths",
            f"error {ours:.1f} dB; the best Burg's {theirs:.1f} dB",
            target,
            ours <= theirs - margin,
        )


def shortwave(seed: int) -> Iterator[Row]:
    for channel, name in enumerate(SHORTWAVE):
        title = f"`Forecaster(10)`: real shortwave at {name}"
        if not DATA.is_dir():
            yield unmeasured(title)
            continue
        ours, theirs, cover = shortwave_figures(channel)
        yield finding(
            title,
            f"error {ours:.2f} dB; the best Burg's {theirs:.2f} dB; intervals cover {cover:.1f}%",
            "at most 0.2 dB worse; 92 to 98%",
            ours <= theirs + 0.2 and 92 <= cover <= 98,
        )


def intervals(seed: int) -> Iterator[Row]:
    scenes = {"white noise": {"snr_db": -60}, "8 paths in white noise": {}}
    for name, scene in scenes.items():
        channels = (FadingChannel(**scene, seed=8 * seed + k) for k in range(8))
        y = np.column_stack([channel.samples(0, 5000) for channel in channels])
        found = [covered(Forecaster(10).update(part), part, 10, 1024) for part in (y.real, y)]
        yield finding(
            f"`Forecaster(10)`'s 95% intervals: {name}, real and complex",
            "cover {:.1f}% and {:.1f}%".format(*found),
            "93 to 97%",
            all(93 <= cover <= 97 for cover in found),
        )


CASES: Cases = {
    "forecast-simulated": simulated,
    "forecast-shortwave": shortwave,
    "forecast-intervals": intervals,
}
