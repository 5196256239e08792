"""Forecast error against horizon: streamreg, Burg, hold-last, and the Wiener predictor.

python tools/forecast_study.py [--paths 8 30] [--picture FILE.png]
python tools/forecast_study.py --recording FILE [--horizon 10]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamreg import Forecaster
from streamreg._types import Array
from streamreg.simulate import FadingChannel

WINDOW, SAMPLES, HORIZONS = 256, 1200, (1, 5, 10, 15, 25, 35, 50)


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


def simulated(
    paths: int, seeds: Sequence[int], horizons: Sequence[int], step: int = 8
) -> dict[str, Array]:
    """Each method's error over the signal's power, in dB, at each horizon."""
    ends = np.arange(2 * WINDOW, SAMPLES - max(horizons), step)
    errors: dict[str, Array] = {}
    power = 0.0
    for seed in seeds:
        channel = FadingChannel(paths, seed=seed)
        y = channel.samples(0, SAMPLES)
        windows = sliding_window_view(y, WINDOW)[ends - WINDOW + 1]
        truth = y[ends[:, None] + np.array(horizons)]
        power += np.mean(np.abs(truth) ** 2)
        forecasts = {
            "streamreg": Forecaster(horizons, WINDOW).update(y).prediction[ends],
            "best Burg": burg(windows, (16, 32, 64), horizons),
            "hold-last": y[ends, None],
            "Wiener": wiener(channel, windows, horizons),
        }
        for name, made in forecasts.items():
            errors[name] = errors.get(name, 0) + np.mean(np.abs(made - truth) ** 2, axis=-2)
    errors["best Burg"] = errors["best Burg"].min(axis=0)
    return {name: 10 * np.log10(error / power) for name, error in errors.items()}


def recorded(y: Array, horizon: int, step: int = 7) -> dict[str, float]:
    """Errors in dB on one channel, with Burg's order and window chosen in hindsight."""
    ends = np.arange(1200, len(y) - horizon, step)
    truth, ours = y[ends + horizon], Forecaster(horizon).update(y)

    def decibels(made: Array) -> float:
        error = np.mean(np.abs(made - truth) ** 2, axis=-1).min()
        return float(10 * np.log10(error / np.mean(np.abs(truth) ** 2)))

    def burg_on(size: int) -> Array:
        windows = sliding_window_view(y, size)
        parts = np.array_split(ends - size + 1, len(ends) // 32 + 1)
        return np.hstack(
            [burg(windows[part], (8, 16, 32, 64), [horizon])[..., 0] for part in parts]
        )

    radius = (1.731 if np.iscomplexobj(y) else 1.96) * ours.prediction_std[ends]
    return {
        "streamreg": decibels(ours.prediction[ends]),
        "best Burg": min(decibels(burg_on(size)) for size in (128, 300, 1200)),
        "hold-last": decibels(y[ends]),
        "covered, %": 100 * np.mean(np.abs(ours.prediction[ends] - truth) < radius),
    }


def draw(results: dict[int, dict[str, Array]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, (paths, errors) in zip(panels, results.items(), strict=True):
        for (name, error), style in zip(errors.items(), ("o-", "s-", ":", "k--"), strict=True):
            panel.plot(HORIZONS, error, style, label=name, markersize=4)
        panel.set(title=f"{paths} paths", xlabel="horizon, samples")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("error over signal power, dB")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def _row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, nargs="+", default=[8, 30])
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--recording", type=Path, help="a .npy file of time × channels")
    parser.add_argument("--horizon", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.recording:
        samples = np.load(arguments.recording)
        samples = samples.astype(np.result_type(samples, float)).reshape(len(samples), -1)
        for number, y in enumerate(samples.T, 1):
            figures = recorded(y, arguments.horizon)
            if number == 1:
                _row("Channel", *figures)
            _row(number, *figures.values())
        return
    results = {n: simulated(n, range(arguments.seeds), HORIZONS) for n in arguments.paths}
    _row("Paths", "Method", *HORIZONS)
    for paths, errors in results.items():
        for name, error in errors.items():
            _row(paths, name, *error)
    if arguments.picture:
        draw(results, arguments.picture)


if __name__ == "__main__":
    main()
