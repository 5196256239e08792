"""Forecast error against horizon: streamreg, Burg, hold-last, and the Wiener predictor."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.accuracy.forecaster import simulated_errors
from streamreg.core.types import Array

HORIZONS = (1, 5, 10, 15, 25, 35, 50)


def draw(results: dict[int, dict[str, Array]], path: Path) -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="the .png file to draw")
    parser.add_argument("--paths", type=int, nargs="+", default=[8, 30])
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    draw({n: simulated_errors(n, seeds, HORIZONS) for n in arguments.paths}, arguments.picture)


if __name__ == "__main__":
    main()
