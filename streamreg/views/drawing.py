"""Views drawn by matplotlib, without pyplot, so that no window or global state is involved."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter
from matplotlib.transforms import Bbox

from streamreg.views.figures import Figures
from streamreg.views.fonts import legible
from streamreg.views.results import Section
from streamreg.views.view import GREY, RED, Axis, Series, View

_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.1},
    "dashes": {"linewidth": 1.2, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": ".", "markersize": 3},
    "points": {"linestyle": "", "marker": "o", "markersize": 4.5},
    "above": {"linestyle": "", "marker": "^", "markersize": 5},
    "below": {"linestyle": "", "marker": "v", "markersize": 5},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 5},
}
# Sizes are in inches.
_WIDTH = 5.6
_PAGE_WIDTH = 4.8
_HEIGHT = 3.2
_LINE = 0.19
_MARGIN = 0.1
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
        axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=image.label)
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


class _Cell(NamedTuple):
    """A place on a sheet, measured from its top left corner."""

    left: float
    top: float
    height: float
    item: str | Figures | View


def _cells(sections: Sequence[Section], columns: int) -> Iterator[_Cell]:
    """Each goes under the shortest column, so that a tall one leaves no hole beside it."""
    top = 0.0
    for section in sections:
        headings = [section.heading] if section.heading else []
        groups: list[Sequence[str | Figures | View]] = [headings, section.figures, section.views]
        for items in groups:
            ends = [top] * columns
            for item in items:
                column = ends.index(min(ends))
                cell = _Cell(column * _WIDTH, ends[column], _item_height(item), item)
                ends[column] += cell.height
                yield cell
            top = max(ends)


def _item_height(item: str | Figures | View) -> float:
    if isinstance(item, Figures):
        return _LINE * (len(item.rows) + bool(item.headings) + 2)
    return _height(item) if isinstance(item, View) else 2 * _LINE


def _write(picture: Figure, left: float, top: float, text: str, **style: Any) -> None:
    place = (left + _MARGIN, picture.get_figheight() - top)
    _make_legible(
        picture.text(*place, _plain(text, 130), transform=picture.dpi_scale_trans, **style)
    )


def _draw_figures(figures: Figures, picture: Figure, cell: _Cell) -> None:
    """As a table whose columns are as wide as their text needs."""
    rows = [figures.headings, *figures.rows] if figures.headings else figures.rows
    rows = [[_shortened(legible(text)[0]) for text in row] for row in rows]
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    starts = cell.left + _WIDTH * np.cumsum([0, *widths]) / max(sum(widths), _TABLE_LETTERS)
    size = 8.5 * min(_TABLE_LETTERS / sum(widths), 1)
    _write(picture, cell.left, cell.top + _LINE, figures.title, fontsize=8.5, fontweight="bold")
    for line, row in enumerate(rows):
        number = line - bool(figures.headings)
        colour = GREY if number < 0 else RED if number in figures.alarms else "black"
        for start, text in zip(starts, row, strict=False):
            top = cell.top + _LINE * (line + 2.2)
            _write(picture, start, top, text, color=colour, fontsize=size)


def _shortened(text: str) -> str:
    return text if len(text) <= _TABLE_LETTERS else f"{text[: _TABLE_LETTERS - 1]}…"


def _draw_view(view: View, picture: Figure, cell: _Cell) -> None:
    """Fitted to its cell here: matplotlib's own solver may never end on a sheet of many."""
    # Ticks get their text anew at each drawing, so it cannot be changed afterwards.
    view = replace(view, names=view.names and [legible(name)[0] for name in view.names])
    bottom = picture.get_figheight() - cell.top - cell.height
    room = Bbox.from_bounds(cell.left, bottom, _WIDTH, cell.height).padded(-_MARGIN)
    room = room.transformed(picture.dpi_scale_trans)
    axes = picture.add_axes(room.transformed(picture.transFigure.inverted()).bounds)
    draw(view, axes)
    for text in axes.findobj(Text):
        _make_legible(text)
    ruler = RendererAgg(1, 1, picture.dpi)  # type: ignore[no-untyped-call]
    # Twice, since an axis that has shrunk may have other ticks.
    for _ in range(2):
        whole = axes.get_tightbbox(ruler, for_layout_only=True) or room
        labels = whole.get_points() - axes.bbox.get_points()
        labels[1, 0] = min(labels[1, 0], room.width / 4)
        inner = Bbox(room.get_points() - labels)
        axes.set_position(inner.transformed(picture.transFigure.inverted()))


def _make_legible(text: Text) -> None:
    if not text.get_text().isascii():
        spelt, families = legible(text.get_text())
        text.set(text=spelt, family=families)


def sheet(sections: Sequence[Section]) -> Figure:
    """All in one figure, two views abreast."""
    if not (count := sum(len(section.views) for section in sections)):
        raise ValueError("there is nothing to draw: the results hold no values")
    columns = 2 if count > 1 or any(section.figures for section in sections) else 1
    cells = list(_cells(sections, columns))
    picture = Picture((_WIDTH * columns, max(cell.top + cell.height for cell in cells)))
    for cell in cells:
        if isinstance(cell.item, View):
            _draw_view(cell.item, picture, cell)
        elif isinstance(cell.item, Figures):
            _draw_figures(cell.item, picture, cell)
        else:
            _write(picture, 0, cell.top + _LINE, cell.item, fontsize=11, va="center")
    return picture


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
