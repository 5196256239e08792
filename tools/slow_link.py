"""Send a stream between two nodes through a slow and distant link, made by a relay on loopback.

python tools/slow_link.py [--rate BYTES_A_SECOND] [--delay SECONDS] [--seconds N] [BLOCK_BYTES ...]
"""

import argparse
import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

from example_sensor import HOST, free_port

CONFIG = """
[nodes.source]
kind = "replay"
path = "in.npy"
block = {block}
address = "tcp://{host}:{port}"
[nodes.out]
kind = "file"
input = "source"
path = "out.npy"
"""
STREAMREG = [sys.executable, "-m", "streamreg_nodes"]


@dataclass
class Link:
    """Carries `rate` bytes a second in each direction, and delays each by `delay` seconds."""

    rate: float
    delay: float
    port: int = 0
    carried: int = 0
    """Bytes from the server."""
    first: float = 0.0
    last: float = 0.0

    async def _carry(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, counted: bool
    ) -> None:
        loop = asyncio.get_running_loop()
        free_at = 0.0
        with suppress(ConnectionError):
            while chunk := await reader.read(int(self.rate / 50)):
                now = loop.time()
                # Oversleeping a little does not leave the link idle.
                free_at = max(free_at, now - 0.02) + len(chunk) / self.rate
                await asyncio.sleep(free_at - now)
                loop.call_later(self.delay, _deliver, writer, chunk)
                if counted:
                    self.carried += len(chunk)
                    self.first = self.first or now
                    self.last = loop.time() + self.delay
        await asyncio.sleep(2 * self.delay)

    async def serve(self, target: int, stop: asyncio.Event) -> None:
        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            ends = [writer]
            try:
                far_reader, far_writer = await asyncio.open_connection(HOST, target)
                ends.append(far_writer)
                ways = [
                    self._carry(reader, far_writer, False),
                    self._carry(far_reader, writer, True),
                ]
                tasks = list(map(asyncio.create_task, ways))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
            except (ConnectionError, asyncio.CancelledError):
                pass
            finally:
                for end in ends:
                    end.close()

        server = await asyncio.start_server(relay, HOST, self.port)
        await stop.wait()
        server.close()

    @contextmanager
    def leading_to(self, target: int) -> Iterator[int]:
        """Gives the port to connect to."""
        self.port = free_port()
        runner = asyncio.Runner()
        loop = runner.get_loop()
        stop = asyncio.Event()

        def run() -> None:
            with runner:
                runner.run(self.serve(target, stop))

        (thread := Thread(target=run)).start()
        try:
            yield self.port
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


def _deliver(writer: asyncio.StreamWriter, chunk: bytes) -> None:
    if not writer.is_closing():
        writer.write(chunk)


def transfer(link: Link, block_bytes: int, total_bytes: int) -> None:
    """Raises unless every sample arrives."""
    samples = np.arange(total_bytes // 8, dtype=float)
    port = free_port()
    with TemporaryDirectory() as name, link.leading_to(port) as relayed:
        folder = Path(name)
        np.save(folder / "in.npy", samples)
        nodes = []
        try:
            for node, seen in (("source", port), ("out", relayed)):
                config = folder / f"{node}.toml"
                config.write_text(CONFIG.format(block=block_bytes // 8, host=HOST, port=seen))
                nodes.append(subprocess.Popen([*STREAMREG, "node", config, node]))
            deadline = time.monotonic() + 60 + 5 * total_bytes / link.rate
            assert not any(node.wait(deadline - time.monotonic()) for node in nodes)
        finally:
            for node in nodes:
                node.kill()
                node.wait()
        np.testing.assert_array_equal(np.load(folder / "out.npy"), samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", nargs="*", type=int, default=[64, 8192, 2**24])
    parser.add_argument("--rate", type=float, default=1e6)
    parser.add_argument("--delay", type=float, default=0.1, help="each way")
    parser.add_argument("--seconds", type=float, default=20, help="of data, but a block at least")
    options = parser.parse_args()
    print("| Block, bytes | Samples, as a share of the link's rate | Bytes sent for each byte |")
    print("|---|---|---|")
    for size in options.blocks:
        link = Link(options.rate, options.delay)
        transfer(link, size, total := max(int(options.rate * options.seconds), size))
        share = total / (link.last - link.first) / options.rate
        print(f"| {size:,} | {share:.0%} | {link.carried / total:.2f} |", flush=True)
