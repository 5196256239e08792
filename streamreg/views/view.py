"""A picture as data, thinned to what a screen can show."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from streamreg.core.types import Array

POINTS = 600
"""The most that a thinned series keeps."""
GREY = "#7d8590"
RED = "#d55e00"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#6b4c9a")
"""Told apart with any common kind of colour blindness."""
POWER_LABEL = "Power (dB re 1 input unit²)"


def decibels(power: Array) -> Array:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


@dataclass(frozen=True)
class Series:
    name: str
    """Empty to stay out of the legend."""
    x: Array
    y: Array
    colour: str = COLOURS[0]
    style: Literal["line", "dashes", "dots", "points"] = "line"
    spread: Array | None = None
    """Half the 95% interval: bars on points, and a band round anything else."""

    def thinned(self) -> Self:
        """The lowest and highest point of each stretch, so that no spike is lost."""
        if (count := len(self.x)) <= POINTS:
            return self
        size = -(-count // (POINTS // 2 - 1))
        stretches = np.pad(self.y.astype(float), (0, -count % size), "edge").reshape(-1, size)
        absent = np.isnan(stretches)
        starts = np.arange(0, count, size)
        lowest = starts + np.where(absent, np.inf, stretches).argmin(axis=1)
        highest = starts + np.where(absent, -np.inf, stretches).argmax(axis=1)
        kept = np.unique(np.r_[0, lowest, highest, count - 1].clip(max=count - 1))
        spread = None if self.spread is None else self.spread[kept]
        return replace(self, x=self.x[kept], y=self.y[kept], spread=spread)


@dataclass(frozen=True)
class Image:
    x: Array
    y: Array
    values: Array
    """A row for each of `y`."""
    label: str


@dataclass
class View:
    key: str
    """Names the kind of view, whatever its title says."""
    title: str
    x_label: str
    y_label: str
    series: list[Series] = field(default_factory=list)
    log_x: bool = False
    log_y: bool = False
    y_range: tuple[float, float] | None = None
    x_names: list[str] | None = None
    """Stand for x = 0, 1, 2..."""
    image: Image | None = None

    def __post_init__(self) -> None:
        self.series = [self._drawable(series).thinned() for series in self.series]

    def _drawable(self, series: Series) -> Series:
        shown = np.isfinite(series.y) & (series.y > 0 if self.log_y else True)
        spread = series.spread
        if spread is not None:
            spread = np.where(shown & np.isfinite(spread), spread, np.nan)
        return replace(series, y=np.where(shown, series.y, np.nan), spread=spread)

    def is_blank(self) -> bool:
        return self.image is None and all(np.isnan(series.y).all() for series in self.series)
