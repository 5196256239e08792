"""Answers a page's requests for pictures: of the present, or of a moment that it holds on to."""

import json
import time
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from itertools import count
from threading import Lock
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat

from streamreg.views.results import Section
from streamreg.views.view import View
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.snapshot import Snapshot, channel_names

_MOMENTS = 6
_SHARE = 0.02  # of one core, for making pictures
_PERIODS = (0.4, 5.0)  # the least and most seconds from one picture to the next


class Zoom(BaseModel):
    x: tuple[FiniteFloat, FiniteFloat]
    moment: int | None = None


class Wish(BaseModel):
    node: str | None = None
    """By default, the last that gives estimates."""
    channel: str | None = None
    moment: int | None = None
    """By default, the present."""
    zooms: dict[str, Zoom] = {}
    """By the key of the view."""


class _Moment:
    """A snapshot, and the last section that was made of it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._made: tuple[tuple[str, int], Section] | None = None

    def section(self, node: str, channel: int) -> Section:
        if node not in self.snapshot.held:
            return Section()
        if not (self._made and self._made[0] == (node, channel)):
            self._made = ((node, channel), self.snapshot.section(node, channel))
        return self._made[1]


def _plain(value: Any) -> Any:
    """For JSON, which has no NaN."""
    if is_dataclass(value):
        return vars(value)
    values = np.round(value, 1) if np.ndim(value) > 1 else value
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


class Pictures:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._moments: OrderedDict[int, _Moment] = OrderedDict()
        """Those that were asked for last."""
        self._numbers = count(1)
        self._lock = Lock()
        self._costs = (0.0, 0.0)

    def keep(self, numbers: Iterable[int]) -> None:
        with self._lock:
            for number in set(numbers) & self._moments.keys():
                self._moments.move_to_end(number)

    def _moment(self, number: int | None) -> tuple[int, _Moment]:
        """That one, if it is still held, and else the present."""
        with self._lock:
            if number is None or number not in self._moments:
                number = next(self._numbers)
                self._moments[number] = _Moment(self._board.snapshot())
            self._moments.move_to_end(number)
            if len(self._moments) > _MOMENTS:
                self._moments.popitem(last=False)
            return number, self._moments[number]

    def answer(self, wish: Wish) -> str:
        began = time.thread_time()
        self.keep(zoom.moment for zoom in wish.zooms.values() if zoom.moment)
        number, moment = self._moment(wish.moment)
        node = _chosen_node(moment.snapshot, wish.node)
        held = moment.snapshot.held.get(node)
        channels = channel_names(held.stream) if held else []
        channel = channels.index(wish.channel) if wish.channel in channels else 0
        section = moment.section(node, channel)
        views = {view.key: view for view in section.views}
        pictures = {key: _framed(view, None, number) for key, view in views.items()}
        for key, zoom in wish.zooms.items():
            own = self._moments.get(zoom.moment or number)
            then = {view.key: view for view in own.section(node, channel).views} if own else views
            if view := then.get(key):
                pictures[key] = _framed(view, zoom, zoom.moment if own and zoom.moment else number)
        # The lesser of two, since a view's first picture pays for imports too.
        self._costs = (self._costs[1], time.thread_time() - began)
        answer = {
            "node": node,
            "channels": channels,
            "channel": channels[channel] if channels else None,
            "moment": number,
            "period": np.clip(min(self._costs) / _SHARE, *_PERIODS),
            "figures": list(map(asdict, section.figures)),
            "views": list(pictures.values()),
        }
        return json.dumps(answer, default=_plain)


def _framed(view: View, zoom: Zoom | None, moment: int) -> dict[str, Any]:
    span = zoom.x if zoom and zoom.x[0] < zoom.x[1] else None
    try:
        framed = view.framed(span)
    except (OverflowError, ValueError):
        # It was zoomed out beyond the calendar.
        framed = view.framed()
    return vars(framed) | {"moment": moment}


def _chosen_node(snapshot: Snapshot, wanted: str | None) -> str:
    graph = snapshot.graph
    names = [name for name in graph.nodes if graph.readers(name)]
    if wanted in names:
        return wanted
    known = [name for name in names if name in snapshot.held]
    estimates = [name for name in known if snapshot.held[name].stream.type == "estimates"]
    return ["", *names, *known, *estimates][-1]
