"""`dashboard`: shows a stream on a local web page. Those of one process share their page."""

import sys
from collections.abc import Iterator
from copy import deepcopy
from threading import Lock
from typing import Any, ClassVar

from pydantic import Field

from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.options import STAYING, plotly_folder
from streamreg_nodes.kinds.base import ConsumerSettings, Host, Node
from streamreg_nodes.wire.messages import Block, Stream


class DashboardSettings(ConsumerSettings):
    credit: int = Field(64, ge=1, le=512)
    """Ample, so that the producer does not wait while a picture is made."""
    port: int | None = Field(None, ge=0, le=65535)
    stay: bool = False
    """Go on serving after the stream has ended, until the run is interrupted."""
    pipeline: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    """The nodes to draw, as `--dashboard` fills them in."""


class _Page:
    def __init__(self, settings: DashboardSettings) -> None:
        from streamreg_nodes.dashboard.server import Server

        self.board = Board(deepcopy(settings.pipeline))
        self.server = Server(self.board, settings.port)
        self.users = self.finished = 0


_pages: dict[int | None, _Page] = {}
_lock = Lock()


class Dashboard(Node[DashboardSettings]):
    """It has no state: after a restart, the pictures fill again from where the stream is."""

    settings_class = DashboardSettings
    ports: ClassVar = {"input": ("samples", "estimates", "covariance", "weights")}
    takes_times = True

    def __init__(self, settings: DashboardSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        plotly_folder()
        self._stream = inputs["input"]

    def open(self, host: Host) -> None:
        super().open(host)
        with _lock:
            self._page = _pages.get(self.settings.port) or _Page(self.settings)
            _pages[self.settings.port] = self._page
            self._page.users += 1
            self._recent = self._page.board.follow(self.settings.input, self._stream)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        self._recent.see(block)
        yield from ()

    def finish(self) -> None:
        if not self.settings.stay or self.host.winding_down():
            return
        with _lock:
            self._page.finished += 1
            if self._page.finished == self._page.users and self._page.board.ended():
                print(STAYING, file=sys.stderr, flush=True)
        while not self.host.winding_down():
            self.host.pause(3600)

    def close(self) -> None:
        with _lock:
            self._page.users -= 1
            if not self._page.users:
                _pages.pop(self.settings.port).server.close()


KIND = Dashboard
