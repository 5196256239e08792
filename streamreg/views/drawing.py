"""Views drawn by matplotlib, without pyplot, so that no window or global state is involved."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter

from streamreg.views.figures import Figures
from streamreg.views.fonts import legible
from streamreg.views.results import Section
from streamreg.views.view import GREY, RED, Axis, Series, View

_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.1},
    "dashes": {"linewidth": 1.2, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": ".", "markersize": 3},
    "points": {"linestyle": "", "marker": "o", "markersize": 4.5},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 5},
}
# Sizes are in inches.
_WIDTH = 5.6
_PAGE_WIDTH = 4.8
_HEIGHT = 3.2
_LINE = 0.19
_NAME_LETTERS = 24  # on one line
_LEGEND_LETTERS = 70
_TABLE_LETTERS = 80


class Picture(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


class _PlainLog(LogFormatter):
    """Labels the ticks that matplotlib would, but as 0.3 and not as 3 × 10⁻¹."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _plain(text: str, letters: int = 60) -> str:
    return textwrap.fill(text, letters, max_lines=3, placeholder="…").replace("$", r"\$")


def _draw_series(axes: Axes, series: Series, on_its_side: bool) -> Any:
    x = series.y if on_its_side else series.x
    y = series.x if on_its_side else series.y
    spread = series.spread
    if spread is not None and series.style == "points":
        bars: dict[str, Any] = {"xerr" if on_its_side else "yerr": spread}
        axes.errorbar(x, y, fmt="none", ecolor=series.colour, elinewidth=1, capsize=2, **bars)
    elif spread is not None:
        axes.fill_between(x, y - spread, y + spread, color=series.colour, alpha=0.2, linewidth=0)
    return axes.plot(x, y, color=series.colour, **_STYLES[series.style])[0]


def _draw_axis(axes: Axes, which: str, axis: Axis) -> None:
    axes.set(**{f"{which}scale": "log" if axis.log else "linear"})
    drawn = axes.xaxis if which == "x" else axes.yaxis
    drawn.set_label_text(_plain(axis.label, 60 if which == "x" else 36), fontsize=9)
    if axis.ticks is not None:
        labels = [_plain(text, _NAME_LETTERS) for _, text in axis.ticks]
        drawn.set_ticks([place for place, _ in axis.ticks], labels)
    elif axis.log:
        drawn.set_major_formatter(_PlainLog())
        drawn.set_minor_formatter(_PlainLog())
    else:
        axes.ticklabel_format(axis="x" if which == "x" else "y", useOffset=False)
    if axis.range:
        axes.set(**{f"{which}lim": axis.range})


def _draw_legend(axes: Axes, lines: list[tuple[Any, str]]) -> int:
    """Above the plot, where it hides nothing. Returns how many lines of text it takes."""
    if not lines:
        return 0
    names = [_plain(name) for _, name in lines]
    columns = max(_LEGEND_LETTERS // (max(map(len, names)) + 6), 1)
    if sum(len(name) + 6 for name in names) <= _LEGEND_LETTERS:
        columns = len(names)
    axes.legend(
        [line for line, _ in lines],
        names,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        fontsize=8,
        frameon=False,
        borderaxespad=0.1,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.4,
    )
    return -(-len(names) // columns) + "".join(names).count("\n")


def draw(view: View, axes: Axes, titled: bool = True) -> None:
    view = view.framed()
    if image := view.image:
        mesh = axes.pcolormesh(image.x, image.y, image.values, rasterized=True)
        axes.figure.colorbar(mesh, ax=axes, label=image.label)
    else:
        axes.grid(color="#e6e8eb", linewidth=0.7)
    lines = [(_draw_series(axes, series, bool(view.names)), series.name) for series in view.series]
    legend_lines = _draw_legend(axes, [line for line in lines if line[1]])
    if titled:
        pad = 6 + 12 * legend_lines
        axes.set_title(_plain(view.title), loc="left", fontsize=10, fontweight="bold", pad=pad)
    if view.names:
        downwards = (len(view.names) - 0.5, -0.5)
        listed = Axis(view.x.label, range=downwards, ticks=list(enumerate(view.names)))
        _draw_axis(axes, "x", view.y)
        _draw_axis(axes, "y", listed)
    else:
        _draw_axis(axes, "x", view.x)
        _draw_axis(axes, "y", view.y)
    axes.tick_params(which="both", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)


def _height(view: View) -> float:
    if not view.names:
        long = any(len(series.name) > _LEGEND_LETTERS / 2 for series in view.series)
        return _HEIGHT + (_LINE * (len(view.series) - 1) if long else 0)
    lines = max(_plain(name, _NAME_LETTERS).count("\n") + 1 for name in view.names)
    return max(1 + len(view.names) * (0.05 + 0.13 * lines), _HEIGHT / 2)


def _draw_figures(figures: Figures, panel: SubFigure) -> None:
    """As a table whose columns are as wide as their text needs."""
    rows = [figures.headings, *figures.rows] if figures.headings else figures.rows
    rows = [[_shortened(legible(cell)[0]) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    starts = 0.02 + np.cumsum([0, *widths]) / max(sum(widths), _TABLE_LETTERS)
    size = 8.5 * min(_TABLE_LETTERS / sum(widths), 1)
    line = _LINE / _table_height(figures)
    panel.text(starts[0], 1 - line, _plain(figures.title, 99), fontsize=8.5, fontweight="bold")
    for number, row in enumerate(rows, -bool(figures.headings)):
        colour = GREY if number < 0 else RED if number in figures.alarms else "black"
        height = 1 - line * (number + 2.2 + bool(figures.headings))
        for start, cell in zip(starts, row, strict=False):
            panel.text(start, height, _plain(cell, 99), color=colour, fontsize=size)


def _shortened(text: str) -> str:
    return text if len(text) <= _TABLE_LETTERS else f"{text[: _TABLE_LETTERS - 1]}…"


def _table_height(figures: Figures) -> float:
    return _LINE * (len(figures.rows) + bool(figures.headings) + 2)


class _Block(NamedTuple):
    """A stretch of a figure: a heading, or tables or views in columns."""

    height: float
    heading: str = ""
    columns: Sequence[list[float]] = ()
    """The heights of each one's items."""
    items: Sequence[tuple[int, Figures | View]] = ()
    """Each with its column."""


def _stacked(items: Sequence[tuple[float, Figures | View]], count: int) -> _Block:
    """Each goes under the shortest column, so that a tall one leaves no hole beside it."""
    columns: list[list[float]] = [[] for _ in range(count)]
    placed = []
    for height, item in items:
        shortest = min(range(count), key=lambda place: sum(columns[place]))
        columns[shortest].append(height)
        placed.append((shortest, item))
    return _Block(max(map(sum, columns)), columns=columns, items=placed)


def _blocks(section: Section, columns: int) -> list[_Block]:
    blocks = [
        _Block(2 * _LINE if section.heading else 0, section.heading),
        _stacked([(_table_height(each), each) for each in section.figures], columns),
        _stacked([(_height(view), view) for view in section.views], columns),
    ]
    return [block for block in blocks if block.height]


def _draw_block(block: _Block, panel: SubFigure) -> None:
    if block.heading:
        panel.text(0.01, 0.5, _plain(block.heading, 130), fontsize=11, va="center")
        return
    sides = panel.add_gridspec(1, len(block.columns))
    cells = []
    for place, heights in enumerate(block.columns):
        side = panel.add_subfigure(sides[place])
        rest = block.height - sum(heights) + 0.01
        grid = side.add_gridspec(len(heights) + 1, height_ratios=[*heights, rest])
        cells.append([side.add_subfigure(grid[row]) for row in range(len(heights))])
    for column, item in block.items:
        cell = cells[column].pop(0)
        if isinstance(item, Figures):
            _draw_figures(item, cell)
        else:
            draw(_with_legible_names(item), cell.add_subplot())


def sheet(sections: Sequence[Section]) -> Figure:
    """All in one figure, two views abreast."""
    if not (count := sum(len(section.views) for section in sections)):
        raise ValueError("there is nothing to draw: the results hold no values")
    columns = 2 if count > 1 or any(section.figures for section in sections) else 1
    blocks = [block for section in sections for block in _blocks(section, columns)]
    heights = [block.height for block in blocks]
    layout = ConstrainedLayoutEngine(w_pad=0.08, hspace=0, wspace=0)
    picture = Picture((_WIDTH * columns, sum(heights)), layout=layout)
    grid = picture.add_gridspec(len(blocks), height_ratios=heights)
    for row, block in enumerate(blocks):
        _draw_block(block, picture.add_subfigure(grid[row]))
    for text in picture.findobj(Text):
        if not text.get_text().isascii():
            _make_legible(text)
    return picture


def _with_legible_names(view: View) -> View:
    """Ticks get their text anew at each drawing, so it cannot be changed afterwards."""
    return replace(view, names=view.names and [legible(name)[0] for name in view.names])


def _make_legible(text: Text) -> None:
    spelt, families = legible(text.get_text())
    text.set(text=spelt, family=families)


def figure(views: Sequence[View]) -> Figure:
    return sheet([Section(views=list(views))])


def svg(view: View) -> bytes:
    """Without its title. Its text stays text, for a browser to draw in any script."""
    picture = Figure((_PAGE_WIDTH, _height(view) - 0.3), layout="constrained")
    draw(view, picture.add_subplot(), titled=False)
    content = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        picture.savefig(content, format="svg", metadata={"Date": None})
    return content.getvalue()
