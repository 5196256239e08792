"""Measure streamreg beside its fastest peers, in one run and on one thread.

python tools/benchmark.py [CASE ...]
"""

import argparse
import os
import pkgutil
import platform
import time
from collections.abc import Callable
from importlib import import_module

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the thread limit reaches it)
from threadpoolctl import threadpool_limits

import benchmarks

os.environ["POLARS_MAX_THREADS"] = "1"  # read when a case first imports polars

CASES: dict[str, Callable[[int], benchmarks.Case]] = {
    name: case
    for module in pkgutil.iter_modules(benchmarks.__path__, "benchmarks.")
    for name, case in import_module(module.name).CASES.items()
}


def best_seconds(jobs: list[Callable[[], object]], rounds: int) -> list[float]:
    """Each job's fastest run. They take turns, so that a slow spell of the machine hits all."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for number, job in enumerate(jobs):
            started = time.perf_counter()
            job()
            best[number] = min(best[number], time.perf_counter() - started)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    print(f"{platform.machine()}, Python {platform.python_version()}, seed {arguments.seed}\n")
    print("| Case | streamreg, per second | Peer, per second | Ratio | Target | Met |")
    print("|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in arguments.cases or CASES:
            case = CASES[name](arguments.seed)
            case.check(case.ours(), case.peers[0]())
            ours, *peers = best_seconds([case.ours, *case.peers], arguments.rounds)
            ratio = min(peers) / ours
            rates = f"{case.items / ours:,.0f} | {case.items / min(peers):,.0f}"
            met = "yes" if ratio >= case.target else "no"
            print(f"| `{name}` | {rates} | {ratio:.3g}× | {case.target:.3g}× | {met} |", flush=True)


if __name__ == "__main__":
    main()
