"""The cost of each option and size, to show cliffs. Each case has its own table."""

import time
from collections.abc import Callable

from benchmarks import rounded

SECONDS = 0.06


def microseconds(step: Callable[[], int]) -> str:
    """The mean cost of an item, where `step` does some work and returns its count of items.

    A mean, so that occasional upkeep counts; the best of three spells, after one step to warm up.
    """
    step()
    best = float("inf")
    for _ in range(3):
        started, items = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < SECONDS:
            items += step()
        best = min(best, spent / items)
    return rounded(best * 1e6)
