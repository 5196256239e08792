"""The cost of each option and size, to show cliffs. Each case has its own table."""

import time
from collections.abc import Callable
from functools import partial

from benchmarks import Row, rounded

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


def by_call_size(feed: Callable[[int], int]) -> Row:
    """The cost of an item, where `feed(rows)` makes one call and returns its count of items."""
    row = {
        title: microseconds(partial(feed, rows)) for title, rows in (("1 a call", 1), ("64", 64))
    }
    started = time.perf_counter()
    feed(64)
    # As large as can be done in a moment.
    rows = min(max(int(64 * SECONDS / (time.perf_counter() - started)), 256), 2**16)
    return row | {"Large blocks": microseconds(partial(feed, rows))}
