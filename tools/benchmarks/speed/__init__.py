"""streamreg beside its fastest peers. All cases share one table."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from benchmarks import Row, rounded, verdict

ROUNDS = 7


def comparison(
    work: str,
    peer: str,
    figures: tuple[float, float],
    target: float | None,
    unit: str = "/s",
    at_most: bool = False,
) -> Row:
    """`figures` are ours and the peer's. `target` bounds their ratio, from above if `at_most`."""
    ratio = figures[0] / figures[1]
    met = None if target is None else ratio <= target if at_most else ratio >= target
    ours, theirs = (f"{rounded(figure)}{unit}" for figure in figures)
    return {
        "Work": work,
        "Peer": peer,
        "streamreg": ours,
        "Peer's": theirs,
        "Ratio": f"{rounded(ratio)}×",
        "Target": "" if target is None else f"{'≤ ' * at_most}{rounded(target)}×",
        "Met": verdict(met),
    }


def race(
    items: int,
    ours: Callable[[], Any],
    peers: Sequence[Callable[[], Any]],
    check: Callable[[Any, Any], None],
) -> tuple[float, float]:
    """Items a second, for us and for the peer at the fastest of its settings.

    The answers are checked first, which also warms up. Then the jobs take turns, so that a slow
    spell of the machine hits them all, and each is given its median round.
    """
    check(ours(), peers[0]())
    jobs = [ours, *peers]
    rounds = [[_seconds(job) for job in jobs] for _ in range(ROUNDS)]
    own, *theirs = map(median, zip(*rounds, strict=True))
    return items / own, items / min(theirs)


def _seconds(job: Callable[[], Any]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started
