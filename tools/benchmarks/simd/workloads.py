"""The work that `gain.py` times. As a script, it saves each workload's cost and answer."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

Job = Callable[[], NDArray]
"""Does the work, and returns a row for each item."""
ROUNDS = 5


def tracker(seed: int, samples: int, missing: float) -> Job:
    from streamreg import SinusoidTracker
    from streamreg.simulate import FadingChannel

    channel = FadingChannel(paths=8, seed=seed)
    y = channel.samples(0, samples)
    y[np.random.default_rng(seed).random(samples) < missing] = np.nan
    make = partial(SinusoidTracker, channel.frequencies, 256, penalty="ml", error_bars=False)
    return lambda: make().update(y).prediction


def search(seed: int, problems: int) -> Job:
    from streamreg.linalg.spectrum import Spectrum
    from streamreg.selection.penalty import select_penalty

    singular = np.geomspace(30, 0.1, 8)
    expected = np.append(singular**2 + 1, 248)
    power = expected[:, None] * np.random.default_rng(seed).exponential(size=(9, problems))
    spectrum = Spectrum(singular[None], np.array([256.0]), np.empty((1, 0, problems)), power)
    calls = max(1000 // problems, 1)
    return lambda: np.concatenate([select_penalty(spectrum, "ml")[0] for _ in range(calls)])


def regression(seed: int, rows: int, columns: int, **settings: object) -> Job:
    from streamreg import WindowRidge

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) + 0.3 * rng.normal(size=rows)
    return lambda: WindowRidge(512, error_bars=False, **settings).update(X, y).prediction


WORKLOADS: dict[str, Callable[[int], Job]] = {
    "Tracker: 8 complex tones, window 256, `ml`": partial(tracker, samples=100_000, missing=0),
    "The same, with 1% of samples missing": partial(tracker, samples=10_000, missing=0.01),
    "The λ search, 8 columns, 20,000 problems a call": partial(search, problems=20_000),
    "The same, one problem a call": partial(search, problems=1),
    **{
        f"`WindowRidge`, {n} columns, fixed λ": partial(
            regression, rows=400_000 // n, columns=n, penalty=0.1
        )
        for n in (2, 8, 32, 128)
    },
    **{
        f"`WindowRidge`, {n} columns, `ml` at every row": partial(
            regression, rows=40_000 // n, columns=n, penalty="ml", reselect_every=1
        )
        for n in (8, 32)
    },
}


def main(path: str, seed: str) -> None:
    results = {}
    for number, prepare in enumerate(WORKLOADS.values()):
        job = prepare(int(seed))
        answer = job()
        best = float("inf")
        for _ in range(ROUNDS):
            started = time.perf_counter()
            job()
            best = min(best, time.perf_counter() - started)
        results[f"answer{number}"] = answer
        results[f"cost{number}"] = best / len(answer)
    np.savez(path, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
