"""What `benchmark.py` measures: one folder a suite, one module a subject.

Each module lists its cases in `CASES`. A case takes a seed and yields the rows of a table.
"""

from collections.abc import Callable, Iterable

Row = dict[str, str]
"""Cells by their column's heading."""
Cases = dict[str, Callable[[int], Iterable[Row]]]

SUITES = ("speed", "accuracy", "sweep", "growth", "simd")


def rounded(value: float) -> str:
    """Three digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def verdict(met: bool | None) -> str:
    return "" if met is None else "yes" if met else "**no**"
