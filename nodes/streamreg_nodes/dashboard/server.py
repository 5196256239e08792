"""The page's server: read-only, on loopback, in a thread of its own.

The page asks for each picture, so nothing is computed for a browser that is closed or paused.
"""

import asyncio
import json
import logging
import socket
import sys
import time
from dataclasses import asdict
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np
from tornado.httpserver import HTTPServer
from tornado.routing import HostMatches, Rule
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler

from streamreg.core.types import Array
from streamreg_nodes.dashboard.assets import USUAL_PORT, plotly_folder
from streamreg_nodes.dashboard.board import Board

_SHARE = 0.02  # of one core, for making pictures
_PERIODS = (0.4, 5.0)  # the least and most seconds from one picture to the next
_PARTING_SECONDS = 1.5
_HEADERS = {
    # Plotly writes its own style sheets, and draws a map as an image.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def _listed(values: Array) -> Any:
    """For JSON, which has no NaN."""
    if values.ndim > 1:
        values = values.round(1)
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


class _Guarded(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)


class _Files(_Guarded, StaticFileHandler):
    pass


class _Refusal(_Guarded):
    """Another site's name in Host means that its page was pointed here, to read the data."""

    def prepare(self) -> None:
        raise HTTPError(403)


class _State(_Guarded):
    def initialize(self, server: "Server") -> None:
        self._server = server

    def get(self) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(
            self._server.state(*(self.get_argument(k, "", False) for k in ("node", "channel")))
        )


def _listen(port: int | None) -> socket.socket:
    """With no port, on the usual one if it is free, and on any other if not."""
    try:
        listener = socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise OSError(f"the dashboard cannot use port {port}: {error.strerror}") from None
    listener.setblocking(False)
    return listener


class Server:
    def __init__(self, board: Board, port: int | None) -> None:
        self._board = board
        self._asked = -np.inf
        self._told_end = Event()
        self._costs = (0.0, 0.0)
        listener = _listen(port)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = Thread(target=self._run, args=[listener], daemon=True)
        self._thread.start()
        print(f"streamreg: the dashboard is at {self.url}", file=sys.stderr, flush=True)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        own = {"path": Path(__file__).with_name("static"), "default_filename": "index.html"}
        routes: list[Any] = [
            ("/state", _State, {"server": self}),
            (r"/(plotly\.min\.js)", _Files, {"path": str(plotly_folder())}),
            ("/(.*)", _Files, {key: str(value) for key, value in own.items()}),
        ]
        rules: list[Any] = [Rule(HostMatches(r"(localhost|127\.0\.0\.1)$"), routes)]
        logging.getLogger("tornado.general").setLevel(logging.ERROR)
        application = Application(
            rules, default_handler_class=_Refusal, log_function=lambda _: None
        )
        server = HTTPServer(application, max_body_size=1024)
        server.add_socket(listener)
        await self._stop.wait()
        server.stop()
        await server.close_all_connections()

    def state(self, name: str, channel: str) -> str:
        """The graph, and the views of one node: by default, the last that gives estimates."""
        began = time.thread_time()
        self._asked = time.monotonic()
        ended = self._board.ended()
        nodes = self._board.nodes()
        watched = [node for node in nodes if "type" in node]
        picked: dict[str, Any] = max(
            reversed(watched),
            key=lambda node: (node["name"] == name, node["type"] == "estimates"),
            default={"name": None, "channels": []},
        )
        numbers = [str(number) for number in range(len(picked["channels"]))]
        number = int(channel) if channel in numbers else 0
        views = self._board.views(picked["name"], number) if watched else []
        pictures = json.dumps([asdict(view) for view in views], default=_listed)
        # The lesser of two, since a view's first picture pays for imports too.
        self._costs = self._costs[1], time.thread_time() - began
        period = np.clip(min(self._costs) / _SHARE, *_PERIODS)
        if ended:
            self._told_end.set()
        state = {"nodes": nodes, "node": picked["name"], "channel": number, "ended": ended}
        return f'{json.dumps(state | {"period": period})[:-1]}, "views": {pictures}}}'

    def close(self) -> None:
        """Let a page that is open fetch the last picture first."""
        if self._board.ended() and time.monotonic() - self._asked < _PERIODS[1]:
            self._told_end.wait(_PARTING_SECONDS)
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(_PARTING_SECONDS)
