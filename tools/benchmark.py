"""Measure streamreg's speed and accuracy, on one thread, and print the tables of the manual.

With no names, runs the suites `speed` and `accuracy`, which hold every target.
"""

import argparse
import os
import pkgutil
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

# Before NumPy loads, so that the peers get the best BLAS kernels for this processor.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the thread limit reaches it)
from threadpoolctl import threadpool_limits

from benchmarks import SUITES, Cases

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
LEADING = ("tracker", "regression", "forecaster", "snapshots", "beamformer", "loading", "pipeline")


def cases_of(suite: str) -> Cases:
    package = import_module(f"benchmarks.{suite}")
    found = [module.name for module in pkgutil.iter_modules(package.__path__)]
    subjects = dict.fromkeys([*(name for name in LEADING if name in found), *found])
    return {
        name: case
        for subject in subjects
        for name, case in getattr(
            import_module(f"{package.__name__}.{subject}"), "CASES", {}
        ).items()
    }


def table_lines(cases: Cases, seed: int) -> Iterator[str]:
    """Markdown, as the rows come. Other columns start another table."""
    columns: list[str] = []
    for case in cases.values():
        for row in case(seed):
            if list(row) != columns:
                columns = list(row)
                yield from ("", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|")
            yield f"| {' | '.join(row.values())} |"


def write_page(suite: str, lines: list[str]) -> None:
    opening, closing = f"<!-- {suite} -->", f"<!-- end of {suite} -->"
    before, after = re.split(f"{opening}.*{closing}", PAGE.read_text(), flags=re.S)
    PAGE.write_text("\n".join([before + opening, *lines, "", closing + after]))


def main() -> None:
    os.environ["POLARS_MAX_THREADS"] = "1"  # read when a case first imports polars
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE[:CASE]", help=", ".join(SUITES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help=f"put whole suites into {PAGE.name}")
    arguments = parser.parse_args()
    for name in arguments.names or SUITES[:2]:
        suite, _, prefix = name.partition(":")
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}; there are {', '.join(SUITES)}")
        every = cases_of(suite)
        if not (chosen := {key: case for key, case in every.items() if key.startswith(prefix)}):
            parser.error(f"no case starts with {prefix!r}; there are {', '.join(every)}")
        lines = []
        with threadpool_limits(1):
            for line in table_lines(chosen, arguments.seed):
                print(line, flush=True)
                lines.append(line)
        if arguments.write and not prefix:
            write_page(suite, lines)


if __name__ == "__main__":
    main()
