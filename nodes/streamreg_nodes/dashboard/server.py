"""The page's server: read-only, on loopback, in a thread of its own.

The page asks for each picture, so nothing is computed for a browser that is closed.
"""

import asyncio
import hmac
import logging
import secrets
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread
from typing import Any

from pydantic import ValidationError
from tornado.httpserver import HTTPServer
from tornado.routing import HostMatches, Matcher, Rule
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler

from streamreg_nodes.dashboard.assets import USUAL_PORT, plotly_folder
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.pictures import Pictures, Wish
from streamreg_nodes.dashboard.secret import proof, users_secret

_WATCHED_SECONDS = 5.0  # since a page last asked
_PARTING_SECONDS = 3.0
_HEADERS = {
    # Plotly writes its own style sheets, and draws a map as an image.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _Guarded(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)


class _Files(_Guarded, StaticFileHandler):
    pass


class _Refusal(_Guarded):
    """For a request without the secret, or with another site's name in Host."""

    def prepare(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain")
        self.finish("Open the whole address that streamreg printed when this run began.\n")


class _HasSecret(Matcher):
    def __init__(self, secret: str) -> None:
        self._start = f"/{secret}/".encode()

    def match(self, request: Any) -> dict[str, Any] | None:
        start = request.path.encode()[: len(self._start)]
        return {} if hmac.compare_digest(start, self._start) else None


class _Asking(_Guarded):
    def initialize(self, server: "Server") -> None:
        self._server = server


class _Proof(_Asking):
    def get(self) -> None:
        challenge = self.get_argument("challenge", "")
        self.write({"proof": proof(self._server.secret, self._server.port, challenge)})


class _Health(_Asking):
    def get(self) -> None:
        kept = [int(text) for text in self.get_arguments("keep") if text.isdecimal()]
        self.write(self._server.health(kept))


class _Views(_Asking):
    async def get(self) -> None:
        try:
            wish = Wish.model_validate_json(self.get_argument("wish", "{}"))
        except ValidationError:
            raise HTTPError(400) from None
        self.set_header("Content-Type", "application/json")
        await self.finish(await self._server.pictures(wish))
        self._server.note_pictures_sent()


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
        self._pictures = Pictures(board)
        # A picture may take seconds, and news of the run's health must not wait for it.
        self._painter = ThreadPoolExecutor(1)
        self._run_id = secrets.token_hex(4)
        self._asked = -float("inf")
        self._told_outcome = False
        self._drew_outcome = False
        self._parted = Event()
        self.secret = users_secret()
        listener = _listen(port)
        self.port: int = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = Thread(target=self._run, args=[listener], daemon=True)
        self._thread.start()
        url = f"http://127.0.0.1:{self.port}/{self.secret}/"
        print(f"streamreg: the dashboard is at {url}", file=sys.stderr, flush=True)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        own = {"path": str(Path(__file__).with_name("static")), "default_filename": "index.html"}
        private: list[Any] = [
            (r"/\w+/health", _Health, {"server": self}),
            (r"/\w+/views", _Views, {"server": self}),
            (r"/\w+/(plotly\.min\.js)", _Files, {"path": str(plotly_folder())}),
            (r"/\w+/(.*)", _Files, own),
        ]
        routes = [("/proof", _Proof, {"server": self}), Rule(_HasSecret(self.secret), private)]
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

    def health(self, kept: list[int]) -> dict[str, Any]:
        """`kept` are the moments that the page still shows."""
        self._asked = time.monotonic()
        self._pictures.keep(kept)
        report = self._board.report()
        self._told_outcome = report["over"]
        return report | {"run": self._run_id, "port": self.port}

    async def pictures(self, wish: Wish) -> str:
        told = self._told_outcome
        answer = await self._loop.run_in_executor(self._painter, self._pictures.answer, wish)
        self._drew_outcome = told
        return answer

    def note_pictures_sent(self) -> None:
        if self._drew_outcome:
            self._parted.set()

    def close(self) -> None:
        """Let a page that is open learn how the run ended, and fetch the last pictures."""
        if time.monotonic() - self._asked < _WATCHED_SECONDS:
            self._parted.wait(_PARTING_SECONDS)
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(_PARTING_SECONDS)
        self._painter.shutdown(wait=False, cancel_futures=True)
