"""Print how many 64-sample blocks a second ezmsg relays through three processes, on loopback."""

import time

import ezmsg.core as ez
import numpy as np

WARM_UP, COUNT = 2000, 25_000


class Source(ez.Unit):
    OUTPUT = ez.OutputStream(np.ndarray)

    @ez.publisher(OUTPUT)
    async def blocks(self):
        block = np.ones(64, np.complex64)
        for _ in range(COUNT):
            yield self.OUTPUT, block


class Relay(ez.Unit):
    INPUT, OUTPUT = ez.InputStream(np.ndarray), ez.OutputStream(np.ndarray)

    @ez.subscriber(INPUT, zero_copy=True)
    @ez.publisher(OUTPUT)
    async def forward(self, block):
        yield self.OUTPUT, block


class Sink(ez.Unit):
    INPUT = ez.InputStream(np.ndarray)
    count = began = 0

    @ez.subscriber(INPUT, zero_copy=True)
    async def take(self, block):
        self.count += 1
        if self.count == WARM_UP:
            self.began = time.perf_counter()
        if self.count == COUNT:
            print((COUNT - WARM_UP) / (time.perf_counter() - self.began), flush=True)
            raise ez.NormalTermination


if __name__ == "__main__":
    units = source, relay, sink = Source(), Relay(), Sink()
    connections = (source.OUTPUT, relay.INPUT), (relay.OUTPUT, sink.INPUT)
    ez.run(SOURCE=source, RELAY=relay, SINK=sink, connections=connections, process_components=units)
