"""Views drawn by matplotlib, without pyplot, so that no window or global state is involved."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamreg.views.view import Series, View

_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.1},
    "dashes": {"linewidth": 1.2, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": ".", "markersize": 3},
    "points": {"linestyle": "", "marker": "o", "markersize": 4.5},
}


class Picture(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _draw_series(axes: Axes, series: Series) -> Any:
    x = series.x
    y = series.y
    spread = series.spread
    if spread is not None and series.style == "points":
        axes.errorbar(x, y, spread, fmt="none", ecolor=series.colour, elinewidth=1, capsize=2)
    elif spread is not None:
        axes.fill_between(x, y - spread, y + spread, color=series.colour, alpha=0.2, linewidth=0)
    return axes.plot(x, y, color=series.colour, **_STYLES[series.style])[0]


def draw(view: View, axes: Axes) -> None:
    if image := view.image:
        mesh = axes.pcolormesh(image.x, image.y, image.values, rasterized=True)
        axes.figure.colorbar(mesh, ax=axes, label=image.label)
    else:
        axes.grid(color="#e6e8eb", linewidth=0.7)
    lines = [(_draw_series(axes, series), _plain(series.name)) for series in view.series]
    if named := [line for line in lines if line[1]]:
        # Above the plot, where it hides nothing.
        axes.legend(
            *zip(*named, strict=True), loc="lower left", bbox_to_anchor=(0, 1), ncols=3,
            fontsize=8, frameon=False, borderaxespad=0.1, borderpad=0, columnspacing=1.2,
        )  # fmt: skip
    pad = 6 + 12 * -(-len(named) // 3)
    axes.set_title(_plain(view.title), loc="left", fontsize=10.5, fontweight="bold", pad=pad)
    axes.set_xlabel(_plain(view.x_label), fontsize=9)
    axes.set_ylabel(_plain(view.y_label), fontsize=9)
    axes.set(xscale="log" if view.log_x else "linear", yscale="log" if view.log_y else "linear")
    if view.y_range:
        axes.set_ylim(view.y_range)
    if view.x_names:
        names = [_plain(name) for name in view.x_names]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"}
        axes.set_xticks(np.arange(len(names)), names, **slant if len("".join(names)) > 40 else {})
    axes.tick_params(which="both", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)


def figure(views: Sequence[View], title: str = "", columns: int = 2) -> Figure:
    if not views:
        raise ValueError("there is nothing to draw: the results hold no values")
    columns = min(columns, len(views))
    rows = -(-len(views) // columns)
    picture = Picture((5.6 * columns, 3.2 * rows + 0.3 * bool(title)), layout="constrained")
    for place, view in enumerate(views):
        draw(view, picture.add_subplot(rows, columns, place + 1))
    if title:
        picture.suptitle(_plain(title))
    return picture
