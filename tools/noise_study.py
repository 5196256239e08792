"""Print the manual's tables of how often regression's 95% intervals cover, in awkward noise."""

import argparse
from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from battery import covered, disturbances, within_interval
from streamreg import Status, WindowRidge, ridge
from streamreg.core.types import Floats

_TRIALS = 1000
_STREAM = 200_000
_TRUTH = np.array([2.0, 1.0, 0.5])

Noise = Callable[[np.random.Generator, int], Floats]
Sizes = Callable[[Floats], Floats]


def _flicker(rng: np.random.Generator, rows: int) -> Floats:
    return disturbances.flicker(rng, 4 * rows, real=True)[:rows]


NOISES: dict[str, Noise] = {
    "White": lambda rng, rows: rng.normal(size=rows),
    "AR(1) of 0.9": lambda rng, rows: lfilter([1], [1, -0.9], rng.normal(size=2 * rows))[rows:],
    "1/f": _flicker,
    "1/f and white, of equal power": lambda rng, rows: _flicker(rng, rows) + rng.normal(size=rows),
    "A random walk": lambda rng, rows: rng.normal(size=rows).cumsum(),
}

SIZES: dict[str, tuple[str, Sizes]] = {  # with the columns' distribution
    "in proportion to the reading": ("uniform", lambda X: X @ _TRUTH),
    "the same, with log-normal columns": ("lognormal", lambda X: X @ _TRUTH),
    "the root of that reading": ("lognormal", lambda X: np.sqrt(X @ _TRUTH)),
    "in proportion to a column": ("normal", lambda X: abs(X[:, 1])),
    "exponential in a column": ("normal", lambda X: np.exp(X[:, 1])),
    "the hypotenuse of two columns": ("normal", lambda X: np.hypot(X[:, 0], X[:, 1])),
}


def slow_cell(rng: np.random.Generator, noise: Noise, rows: int) -> str:
    trend = np.linspace(0, 1, rows)[:, None]
    noises = np.column_stack([noise(rng, rows) for _ in range(_TRIALS)])
    fit = ridge(trend, 1000 * trend + noises, intercept=True)
    cover = covered(fit.amplitudes - 1000, fit.amplitude_std)
    flagged = np.mean(fit.status & Status.MISFIT > 0)
    return f"{cover:.0%} ({flagged:.0%})"


def unequal_cell(rng: np.random.Generator, columns: str, law: Sizes, window: int) -> str:
    X = getattr(rng, columns)(size=(_STREAM, len(_TRUTH)))
    sizes = 0.05 * law(X)
    y = X @ _TRUTH + sizes * rng.normal(size=_STREAM)
    out = WindowRidge(window, intercept=True).update(X, y)
    inside = within_interval(out.amplitudes - _TRUTH, out.amplitude_std)[window:]
    loud = sizes > np.quantile(sizes, 0.9)
    predicted = covered((out.prediction - y)[loud], out.prediction_std[loud])
    return f"{inside.mean(axis=0).min():.0%}, {predicted:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    for name, noise in NOISES.items():
        cells = [slow_cell(rng, noise, rows) for rows in (50, 100, 300, 1000, 5000)]
        print(f"| {name} | {' | '.join(cells)} |")
    print()
    for name, (columns, law) in SIZES.items():
        cells = [unequal_cell(rng, columns, law, window) for window in (30, 100, 500)]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
