"""The top rate of each live feed, from a sender in another process."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks import Cases, Row, files, rounded
from example_sensor import MOSQUITTO, broker, free_port, sensor
from streamreg_nodes.runtime.inline import Inline

_FEEDS = {
    "`zmq+tcp`": ("zmq+tcp", None),
    "`gnuradio+tcp`": ("gnuradio+tcp", None),
    "`tcp`, raw": ("tcp", "cf32"),
    "`tcp`, text": ("tcp", None),
    "`tcp+listen`, text": ("tcp+listen", None),
    "`udp`, raw": ("udp", "cf32"),
    "`udp`, text": ("udp", None),
    "`serial` on a pty, text": ("serial", None),
    "`mqtt`, text": ("mqtt", None),
}
_LISTENING_SECONDS = 0.3


def _top_rate(scheme: str, dtype: str | None, rows: int, port: int) -> float:
    """Samples a second that reach the pipeline, from a sender that never rests."""
    options = ["--rate", "max", "--rows", rows]
    options += ["--raw"] if dtype else []
    options += ["--port", port] if scheme == "mqtt" else []
    with sensor(scheme, *options) as url, Inline(overwrite=False) as pipeline:
        pipeline.add_node("feed", kind="live", url=url, dtype=dtype, block=1024 * min(rows, 16))
        blocks = pipeline.node("feed").blocks()
        # Past those that gathered while the feed was opened.
        settled = time.perf_counter() + _LISTENING_SECONDS / 3
        while (began := time.perf_counter()) < settled:
            next(blocks)
        count = 0
        while (spent := time.perf_counter() - began) < _LISTENING_SECONDS:
            count += len(next(blocks).arrays["samples"])
        return count / spent


def feeds(seed: int) -> Iterator[Row]:
    for feed, (scheme, dtype) in _FEEDS.items():
        if scheme == "mqtt" and not MOSQUITTO:
            continue
        row = {"Live feed on loopback, samples a second": feed}
        for rows in (1, 64, 4096):
            with ExitStack() as stack:
                port = free_port()
                if scheme == "mqtt":
                    stack.enter_context(broker(stack.enter_context(files.scratch()), port))
                row[f"{rows:,} a message"] = rounded(_top_rate(scheme, dtype, rows, port))
        yield row


CASES: Cases = {"feeds": feeds}
