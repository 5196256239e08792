"""Measure the regression's accuracy: river's data, interval coverage, and NIST's certified sets.

python tools/regression_accuracy.py [--nist FOLDER] [--seed N]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from river import datasets, evaluate, linear_model, metrics
from scipy.signal import lfilter

from streamreg import WindowRidge, ridge
from streamreg._types import Array
from streamreg.river import RidgeRegressor

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from regression_reference import NIST, correct_digits, nist


def progressive_errors() -> None:
    print("| Progressive MAE | TrumpApproval | ChickWeights |\n|---|---|---|")
    for name, model in {
        "RidgeRegressor()": RidgeRegressor(),
        "RidgeRegressor(window=16)": RidgeRegressor(16),
        "RidgeRegressor(window=256)": RidgeRegressor(256),
        "BayesianLinearRegression()": linear_model.BayesianLinearRegression(),
    }.items():
        errors = (
            evaluate.progressive_val_score(stream, model.clone(), metrics.MAE()).get()
            for stream in (datasets.TrumpApproval(), datasets.ChickWeights())
        )
        print(f"| `{name}` | {' | '.join(f'{error:.3g}' for error in errors)} |")


def coverage(seed: int, rows: int = 500_000) -> None:
    rng = np.random.default_rng(seed)

    def measure(title: str, model: WindowRidge, X: Array, noise: Array) -> None:
        s = rng.normal(scale=3, size=X.shape[1])
        y = X @ s + noise
        out = model.update(X, y)[10:]
        amplitudes = np.mean(np.abs(out.amplitudes - s) < 1.96 * out.amplitude_std)
        predictions = np.mean(np.abs(out.prediction - y[out.index]) < 1.96 * out.prediction_std)
        print(f"| {title} | {amplitudes:.1%} | {predictions:.1%} |")

    print("\n| 95% intervals cover | Amplitudes | Predictions |\n|---|---|---|")
    for key, value in ("window", 24), ("window", 512), ("window", "auto"), ("forgetting", 0.98):
        model = WindowRidge(hop=50, intercept=True, **{key: value})
        title = f"white noise, 4 columns, {key} {value}"
        measure(title, model, rng.normal(size=(rows, 4)), rng.normal(size=rows))
    for frequency in 0.005, 0.1, 0.4:
        phase = 2 * np.pi * frequency * np.arange(rows)
        title = f"AR(1) noise of 0.9, a tone at {frequency}, window 1000"
        noise = lfilter([1], [1, -0.9], rng.normal(size=rows))
        measure(title, WindowRidge(1000, hop=250), np.c_[np.cos(phase), np.sin(phase)], noise)


def certified_digits(folder: Path) -> None:
    print("\n| Correct digits, λ = 0 | `ridge` | `WindowRidge` |\n|---|---|---|")
    for name in NIST:
        A, y, certified = nist(folder, name)
        fit, out = ridge(A, y, 0, True), WindowRidge(len(y), 0, intercept=True).update(A, y)
        batch = correct_digits([fit.intercept, *fit.amplitudes], certified)
        streamed = correct_digits([out.intercept[-1], *out.amplitudes[-1]], certified)
        print(f"| {name} | {batch:.1f} | {streamed:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nist", type=Path, help="the folder of Filip.dat and the others")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    progressive_errors()
    coverage(arguments.seed)
    if arguments.nist:
        certified_digits(arguments.nist)
