"""Feeding a pipeline from any Python program."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import zmq
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.columns import numbered
from streamreg.io import limits
from streamreg.io.samples import Description, Piece
from streamreg_nodes.graph.addresses import bind, claim, keyed_address, local_address
from streamreg_nodes.graph.keys import Gate
from streamreg_nodes.sockets.broadcast import TICK_SECONDS, Broadcast, socket_options
from streamreg_nodes.wire.messages import Block, Stream


class Publisher:
    """Offers samples at an address, and never waits for a reader: what one misses becomes a gap.

    `channels` names the columns. Closing it ends the stream; if the program fails instead, its
    readers wait for it to come back. To serve other hosts, give `key`, the sensor's `.key_secret`
    file from `streamreg keygen`, and `allow`, the `.key` files of its readers.
    """

    def __init__(
        self,
        address: str,
        sample_rate: float,
        channels: Sequence[str] = (),
        backlog: int = 4096,
        key: str | PathLike[str] | None = None,
        allow: Sequence[str | PathLike[str]] = (),
    ) -> None:
        self._rate = checks.positive("sample_rate", sample_rate)
        self._channels = list(channels)
        if bool(key) != bool(allow) or isinstance(allow, str | PathLike):
            raise ValueError(
                "key and allow go together: a .key_secret file, and a list of .key files"
            )
        gate = Gate.from_files(Path(key), map(Path, allow)) if key else Gate()
        checked = keyed_address if key else local_address
        address = checked(address.removeprefix("zmq+"), Path.cwd())
        with ExitStack() as cleanup:
            cleanup.enter_context(claim(address))
            # A context has one allow-list.
            context = cleanup.enter_context(zmq.Context()) if key else zmq.Context.instance()
            cleanup.enter_context(gate.guarding(context))
            socket: zmq.Socket[bytes] = cleanup.enter_context(context.socket(zmq.XPUB))
            for option, value in {zmq.LINGER: 0, **socket_options(backlog), **gate.options}.items():
                socket.set(option, value)
            bind(socket, address)
            self._cleanup = cleanup.pop_all()
        self._broadcast = Broadcast(socket)
        self._stream: Stream | None = None

    def wait_for_readers(self, count: int = 1, timeout: float | None = None) -> None:
        """Wait, so that the readers get the stream from its first sample."""
        began = time.monotonic()
        while self._broadcast.audience.count() < count:
            if timeout is not None and time.monotonic() - began > timeout:
                raise TimeoutError("no reader came within the timeout")
            time.sleep(TICK_SECONDS)

    def send(
        self, samples: ArrayLike, index: int | None = None, times: ArrayLike | None = None
    ) -> None:
        """Send one sample, or a block of shape (time,) or (time, channels).

        `index` numbers the first of them, to jump over samples that were lost. `times` are seconds
        from the first sample, for uneven sampling: give them in every call or in none.
        """
        # A copy, since ZeroMQ sends it later and the caller may reuse its buffer.
        block = np.array(checks.numbers("samples", samples), ndmin=2 if self._channels else 1)
        start = checks.block_start(index, self._broadcast.sent["stop"])
        stamps = None if times is None else np.array(checks.finite("times", times), float, ndmin=1)
        if block.ndim > 2 or (stamps is not None and stamps.shape != (len(block),)):
            raise ValueError("samples must be (time,) or (time, channels), with a time for each")
        stream = self._stream or self._describe(block, stamps is not None)
        dtype = np.dtype(float if stream.details["real"] else complex)
        row_shape = (len(stream.channels),) if stream.channels else ()
        checks.fits_stream("samples", block, dtype, row_shape)
        if stream.uneven != (stamps is not None):
            raise ValueError("times must be given in every call or in none")
        self._stream = stream
        size = limits.block_rows(len(block) or 1, len(stream.channels))
        whole = Piece(start, block.astype(dtype, copy=False), stamps)
        for piece in (whole,) if len(block) == size else whole.cut(size):
            self._broadcast.send(stream, Block.of_samples(piece))

    def _describe(self, block: np.ndarray, uneven: bool) -> Stream:
        channels = self._channels or (numbered(block.shape[1]) if block.ndim > 1 else [])
        limits.check_channels(len(channels))
        now = datetime.now(UTC).isoformat()
        real = block.dtype.kind != "c"
        return Stream.of_samples(Description(real, channels, self._rate, now, uneven=uneven))

    def close(self) -> None:
        with self._cleanup:
            if self._stream:
                self._broadcast.end(self._stream)
        self._stream = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._stream = None
        self.close()
