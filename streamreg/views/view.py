"""A picture as data. All that the two renderers show is decided here."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from streamreg.core.types import Array
from streamreg.views.clock import Ticks, TimeScale

POINTS = 600
"""The most that a thinned series keeps, beside those that mark its gaps."""
GAPS = 100
"""The most gaps that it keeps: the longest. Among more, the others are finer than a pixel."""
GREY = "#7d8590"
RED = "#d55e00"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#6b4c9a")
"""Told apart with any common kind of colour blindness."""

Range: TypeAlias = tuple[float, float]


def decibels(power: Array) -> Array:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


def labelled(quantity: str, unit: str) -> str:
    return f"{quantity} ({unit})" if unit else quantity


def power_label(unit: str) -> str:
    return f"Power (dB re 1 {unit}²)" if unit else "Power (dB)"


@dataclass(frozen=True)
class Series:
    name: str
    """Empty to stay out of the legend."""
    x: Array
    y: Array
    """NaN breaks a line."""
    colour: str = COLOURS[0]
    style: Literal["line", "dashes", "dots", "points", "crosses", "above", "below"] = "line"
    """Crosses set no scale. Those far beyond the other values become arrows at the edge."""
    spread: Array | None = None
    """Half the 95% interval: bars on points, and a band round anything else."""

    def __getitem__(self, kept: Array | slice) -> Self:
        spread = None if self.spread is None else self.spread[kept]
        return replace(self, x=self.x[kept], y=self.y[kept], spread=spread)

    def within(self, low: float, high: float) -> Self:
        """A line keeps a point beyond each end, so that it reaches the edge."""
        if self.style not in ("line", "dashes"):
            return self[(self.x >= low) & (self.x <= high)]
        first, last = np.searchsorted(self.x, [low, high])
        return self[max(first - 1, 0) : last + 1]

    def thinned(self) -> Self:
        """The lowest and highest point of each stretch, so that no spike is lost, and the gaps."""
        if (count := len(self.x)) <= POINTS:
            return self
        if self.style == "dots":
            # A cloud is told by its density, which its extremes would not show.
            known = np.flatnonzero(~np.isnan(self.y))
            return self[known[:: -(len(known) // POINTS + 1)][::-1]]
        size = -(-count // (POINTS // 2 - 1))
        stretches = np.pad(self.y.astype(float), (0, -count % size), "edge").reshape(-1, size)
        absent = np.isnan(stretches)
        starts = np.arange(0, count, size)
        lowest = starts + np.where(absent, np.inf, stretches).argmin(axis=1)
        highest = starts + np.where(absent, -np.inf, stretches).argmax(axis=1)
        kept = np.r_[0, lowest, highest, count - 1, self._gap_edges()]
        return self[np.unique(kept.clip(0, count - 1))]

    def _gap_edges(self) -> Array:
        """For each of the longest gaps: a point in it, and those before and after it."""
        changes = np.flatnonzero(np.diff(np.isnan(self.y), prepend=False, append=False))
        starts = changes[::2]
        stops = changes[1::2]
        lengths = self.x.take(stops, mode="clip") - self.x.take(starts - 1, mode="clip")
        longest = np.argsort(-lengths, kind="stable")[:GAPS]
        return np.r_[starts[longest] - 1, starts[longest], stops[longest]]

    def lone_points(self) -> Self:
        """Those between two gaps, which a line would not show."""
        absent = np.pad(np.isnan(self.y), 1, constant_values=True)
        lone = self[absent[:-2] & ~absent[1:-1] & absent[2:]]
        return replace(lone, name="", style="dots", spread=None)


@dataclass(frozen=True)
class Image:
    x: Array
    y: Array
    values: Array
    """A row for each of `y`."""
    label: str


@dataclass(frozen=True)
class Axis:
    label: str = ""
    log: bool = False
    range: Range | None = None
    ticks: Ticks | None = None
    clock: TimeScale | None = None
    """Makes it an axis of time, whose label and ticks follow its range."""


@dataclass(frozen=True)
class View:
    key: str
    """Names the kind of view, whatever its title says."""
    title: str
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)
    image: Image | None = None
    names: list[str] | None = None
    """Stand for x = 0, 1, 2... Such a view lies on its side, so that each name has a line."""

    def is_blank(self) -> bool:
        return self.image is None and not any(self._shown(each.y).any() for each in self.series)

    def framed(self, zoom: Range | None = None) -> "View":
        """Ready to draw: the part in a range of x, thinned to what a screen can show."""
        x = self.x
        series = [self._drawable(each) for each in self.series]
        if (span := zoom or x.range) and not self.names:
            series = [each.within(*span) for each in series]
        if x.clock:
            span = span or _extent([each.x for each in series])
            label, ticks = x.clock.ticks(*span)
            x = replace(x, label=label, ticks=ticks)
        series = [each.thinned() for each in series if len(each.x)]
        lone = [each.lone_points() for each in series if each.style == "line"]
        series = _with_crosses_inside(series) + [each for each in lone if len(each.x)]
        y = self.y if self.y.range or self.y.log else replace(self.y, range=_room(series))
        return replace(self, x=replace(x, range=span), y=y, series=series)

    def _shown(self, values: Array) -> Array:
        return np.isfinite(values) & (values > 0 if self.y.log else True)

    def _drawable(self, series: Series) -> Series:
        shown = self._shown(series.y)
        spread = series.spread
        if spread is not None:
            spread = np.where(shown & np.isfinite(spread), spread, np.nan)
        return replace(series, y=np.where(shown, series.y, np.nan), spread=spread)


def aligned(views: list[View], times: Array) -> list[View]:
    """Those of a whole run all span these times, so that a line which stops early is seen to."""
    span = _extent([times])
    return [
        replace(view, x=replace(view.x, range=span)) if view.x.clock and not view.x.range else view
        for view in views
    ]


def _finite(parts: list[Array]) -> Array:
    values = np.concatenate([np.empty(0), *parts])
    return values[np.isfinite(values)]


def _extent(parts: list[Array]) -> Range:
    values = _finite(parts)
    low = float(values.min()) if len(values) else 0.0
    high = float(values.max()) if len(values) else 0.0
    margin = 0.01 * (high - low) or 1.0
    return low - margin, high + margin


def _with_crosses_inside(series: list[Series]) -> list[Series]:
    if not len(values := _finite([each.y for each in series if each.style != "crosses"])):
        return series
    margin = 0.15 * np.ptp(values)
    low = values.min() - margin
    high = values.max() + margin
    parts = []
    for each in series:
        if each.style != "crosses":
            parts.append(each)
            continue
        at_edge = replace(each, y=each.y.clip(low, high))
        above = replace(at_edge, name=f"{each.name}, higher", style="above")
        below = replace(at_edge, name=f"{each.name}, lower", style="below")
        parts += [each[at_edge.y == each.y], above[each.y > high], below[each.y < low]]
    return [each for each in parts if len(each.x)]


def _room(series: list[Series]) -> Range | None:
    """A range that the huge bands of a nearly empty window do not flatten, if there are any."""
    values = _finite([each.y for each in series])
    bands = [each.spread for each in series if each.spread is not None and each.style != "points"]
    if not len(spreads := _finite(bands)):
        return None
    usual = max(3 * float(np.median(spreads)), float(np.ptp(values)) / 2)
    return (values.min() - usual, values.max() + usual) if spreads.max() > 2 * usual > 0 else None
