"""`gnuradio`: offers one field of a stream as raw items, for GNU Radio's ZeroMQ source blocks."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

import numpy as np
import zmq
from pydantic import NonNegativeInt, PositiveInt

from streamreg.core.spelling import suggest
from streamreg.core.types import State
from streamreg_nodes.feeds.sensor import unix_time
from streamreg_nodes.feeds.urls import ConfigUrl, parse_url
from streamreg_nodes.graph.addresses import bind, claim, connect
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings, Host
from streamreg_nodes.sockets.broadcast import TICK_SECONDS, Audience, socket_options
from streamreg_nodes.wire.gnuradio import Tag, Time, tag_header
from streamreg_nodes.wire.messages import Block, Stream

_LINGER_MS = 2000


class GnuRadioSettings(ConsumerSettings):
    url: ConfigUrl
    """Like gnuradio+tcp://127.0.0.1:5556. With ?bind=false, it connects to a block that binds."""
    field: str | None = None
    """By default the first there is of samples, prediction, amplitudes and weights."""
    pass_tags: bool = False
    """As the source block is set."""
    wait_for: NonNegativeInt = 0
    """How many readers must be there before the stream starts."""
    backlog: PositiveInt = 256
    """How many messages are kept for a slow reader."""


class GnuRadio(BaseNode[GnuRadioSettings]):
    settings_class = GnuRadioSettings
    ports: ClassVar = {"input": ("estimates", "samples", "weights")}

    def __init__(self, settings: GnuRadioSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._url = parse_url(settings.url, Path())
        self._stream = inputs["input"]
        self._items = 0
        self._stop: int | None = None
        if self._url.protocol != "gnuradio":
            raise ValueError("url must be like gnuradio+tcp://127.0.0.1:5556")

    def open(self, host: Host) -> None:
        super().open(host)
        pushes = self._url.pattern == "push"
        binds = self._url.bind is not False
        with ExitStack() as cleanup:
            if binds:
                cleanup.enter_context(claim(self._url.endpoint))
            # Ending a context of its own is what waits for the last items to leave.
            context = cleanup.enter_context(zmq.Context())
            self._socket = cleanup.enter_context(context.socket(zmq.PUSH if pushes else zmq.XPUB))
            options: dict[int, int] = {zmq.SNDHWM: self.settings.backlog, zmq.LINGER: _LINGER_MS}
            options |= {zmq.IMMEDIATE: 1} if pushes else socket_options(self.settings.backlog)
            for option, value in options.items():
                self._socket.set(option, value)
            (bind if binds else connect)(self._socket, self._url.endpoint)
            audience = Audience(self._socket, self._url.key.encode())
            while not (pushes or audience.count() >= self.settings.wait_for or host.winding_down()):
                host.pause(TICK_SECONDS)
            self._cleanup = cleanup.pop_all()

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not len(next(iter(block.arrays.values()), ())):
            return
        usual = (f for f in ("samples", "prediction", "amplitudes", "weights") if f in block.arrays)
        if (field := self.settings.field or next(usual, "")) not in block.arrays:
            raise ValueError(f"there is no field {field!r}; {suggest(field, block.arrays)}")
        values = block.arrays[field]
        with np.errstate(over="ignore"):
            items = values.astype("<c8" if values.dtype.kind == "c" else "<f4")
        # One NaN would stay in a recursive filter for ever.
        payload = np.where(np.isfinite(items), items, 0).tobytes()
        frames = [self._url.key.encode()] if self._url.key else []
        header = tag_header(self._items, self._tags(block)) if self.settings.pass_tags else b""
        frames.append(header + payload)
        self._items += len(items)
        while not self._socket.poll(0, zmq.POLLOUT):
            if self.host.winding_down():
                return
            self.host.pause(TICK_SECONDS)
        self._socket.send_multipart(frames)
        yield from ()

    def _tags(self, block: Block) -> list[Tag]:
        """As a radio gives them: on the first sample, and on the first after each gap."""
        stream = self._stream
        follows_on = stream.type != "samples" or block.start == self._stop
        self._stop = block.stop
        if follows_on or not stream.rated:
            return []
        zero = unix_time(stream.start_time) if stream.start_time else stream.origin
        whole = math.floor(zero)
        seconds, fraction = divmod(zero - whole + block.table(stream.sample_rate)["time"][0], 1)
        time = Time(max(whole + int(seconds), 0), float(fraction))
        rate = float(stream.sample_rate)
        return [Tag(self._items, "rx_time", time), Tag(self._items, "rx_rate", rate)]

    def close(self) -> None:
        self._cleanup.close()

    def get_state(self) -> State:
        return {"items": self._items}

    def set_state(self, state: State) -> None:
        self._items = state["items"]


KIND = GnuRadio
