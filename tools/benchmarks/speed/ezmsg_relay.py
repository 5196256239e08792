"""ezmsg passing blocks through three processes. As a program, it prints their number a second.

python ezmsg_relay.py BLOCKS.npy BUFFERS [TRACKER_SETTINGS_AS_JSON]
"""

import json
import sys
import time

import ezmsg.core as ez
import numpy as np
from ezmsg.core.graphserver import GraphServer

import streamreg

WARM_UP, SECONDS, BUFFER_BYTES = 1000, 0.8, 2**14


def relay(blocks: np.ndarray, buffers: int, settings: str | None = None) -> None:
    tracker = settings and streamreg.SinusoidTracker(**json.loads(settings))

    def output() -> ez.OutputStream:
        # Shared memory, its default, is twice as fast as its TCP.
        return ez.OutputStream(object, "127.0.0.1", num_buffers=buffers, buf_size=BUFFER_BYTES)

    class Source(ez.Unit):
        OUTPUT = output()

        @ez.publisher(OUTPUT)
        async def replay(self):
            while True:
                for block in blocks:
                    yield self.OUTPUT, block

    class Relay(ez.Unit):
        INPUT, OUTPUT = ez.InputStream(object), output()

        @ez.subscriber(INPUT)
        @ez.publisher(OUTPUT)
        async def forward(self, block):
            yield self.OUTPUT, tracker.update(block).arrays() if tracker else block

    class Sink(ez.Unit):
        INPUT = ez.InputStream(object)
        count, began = 0, np.inf

        @ez.subscriber(INPUT)
        async def take(self, block):
            self.count += 1
            if self.count == WARM_UP:
                self.began = time.perf_counter()
            if (spent := time.perf_counter() - self.began) > SECONDS:
                if tracker:
                    assert block["index"][-1] + 1 == self.count * blocks.shape[1]
                else:
                    assert np.array_equal(block, blocks[(self.count - 1) % len(blocks)])
                print((self.count - WARM_UP) / spent, flush=True)
                raise ez.NormalTermination

    units = source, middle, sink = Source(), Relay(), Sink()
    # A server of its own, or it would join any ezmsg system that runs on this machine.
    (server := GraphServer(name="GraphServer")).start(("127.0.0.1", 0))
    try:
        ez.run(
            dict(zip(("SOURCE", "RELAY", "SINK"), units, strict=True)),
            connections=[(source.OUTPUT, middle.INPUT), (middle.OUTPUT, sink.INPUT)],
            process_components=units,
            graph_address=server.address,
        )
    finally:
        server.stop()


if __name__ == "__main__":
    relay(np.load(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
