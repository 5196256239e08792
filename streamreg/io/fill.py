"""Numbers that instruments write where they have no reading."""

import re
from collections.abc import Sequence

import numpy as np

from streamreg.core.types import Array
from streamreg.io.samples import Report

_USUAL = re.compile(r"-?9{2,}(\.9+)?|-?[67]999|-?32767|65535|-127|-999\.25|-8888")
_CERTAIN = re.compile(
    r"-9{3,}(\.9+)?|9{3,}\.9+|9{4,}|-32768|-?(1|9\.9|9\.91|9\.96921|3\.40282)e\+[23]\d"
)
"""These stand for no reading even where the column holds little else."""
_APART = 1.5  # times the range of the readings
_APART_OF_ITSELF = 0.25


def _written(value: float) -> str:
    """Rounded, so that single precision gives the same."""
    return f"{value:.6g}" if abs(value) > 1e15 else f"{value:.7g}" if value % 1 else f"{value:.0f}"


def _is_known(value: float) -> bool:
    return bool(_USUAL.fullmatch(text := _written(value)) or _CERTAIN.fullmatch(text))


def declared(missing: Sequence[float | str] | None) -> tuple[list[float], frozenset[str]]:
    """The numbers and the words of the option `missing`."""
    numbers = []
    words = set()
    for item in missing or ():
        try:
            numbers.append(float(item))
        except ValueError:
            words.add(str(item).lower())
    return numbers, frozenset(words)


def without(values: Array, numbers: Sequence[float]) -> Array:
    """With NaN for these numbers, as single precision has them too."""
    if not numbers:
        return values
    with np.errstate(over="ignore"):
        marks = [*numbers, *np.array(numbers, np.float32).tolist()]
    return np.where(np.isin(values, marks), np.nan, values)


class FillValues:
    """Finds the well-known ones that plainly lie outside the readings of their column."""

    def __init__(self, names: list[str], report: Report) -> None:
        self._names = names
        self._report = report
        self._low = np.full(len(names), np.inf)
        self._high = np.full(len(names), -np.inf)
        self._suspects: dict[int, set[float]] = {}

    def see(self, values: Array) -> None:
        """Take account of more rows."""
        if not len(values) or values.dtype.kind == "c":
            return
        lows = np.fmin.reduce(values).tolist()
        highs = np.fmax.reduce(values).tolist()
        for place, (low, high) in enumerate(zip(lows, highs, strict=True)):
            column = values[:, place]
            # One that lies outside the readings is the least or the greatest value.
            while found := {v for v in (low, high) if np.isinf(v) or _is_known(v)}:
                self._suspects.setdefault(place, set()).update(filter(np.isfinite, found))
                column = column[~np.isin(column, list(found))]
                low = np.fmin.reduce(column, initial=np.nan)
                high = np.fmax.reduce(column, initial=np.nan)
            self._low[place] = np.fmin(self._low[place], low)
            self._high[place] = np.fmax(self._high[place], high)

    def _is_outside(self, value: float, place: int) -> bool:
        low = self._low[place]
        high = self._high[place]
        if not low < high and not _CERTAIN.fullmatch(_written(value)):
            return False
        least = max(_APART * max(high - low, 0), _APART_OF_ITSELF * abs(value))
        return bool(max(low - value, value - high) > least)

    def found(self) -> dict[int, list[float]]:
        """By column, on the evidence of all rows so far. The user is told of each."""
        found: dict[int, list[float]] = {}
        for place, suspects in self._suspects.items():
            for value in sorted(value for value in suspects if self._is_outside(value, place)):
                found.setdefault(place, []).append(value)
                self._report.note(
                    f"{_written(value)} in {self._names[place]!r} lies far from the readings, and "
                    "is taken as missing; --missing none keeps it"
                )
        return found


def emptied(values: Array, found: dict[int, list[float]]) -> Array:
    """With NaN for what `FillValues` found."""
    values = values.copy(order="K") if found else values
    for place, numbers in found.items():
        values[:, place] = without(values[:, place], numbers)
    return values
