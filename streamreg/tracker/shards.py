"""Many channels, as several engines that can work on a long block side by side.

The channels are divided by their number alone, so the bits do not depend on the cores.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker import format_1
from streamreg.tracker.colours import NoiseModel
from streamreg.tracker.method import Method, format_for
from streamreg.tracker.model import Model
from streamreg.tracker.stream import FixedEngine

_SMALLEST = 32  # channels in a shard. Those of one share each call's cost, and each uneven SVD.
_MOST = 16
_WORTH_THREADS = 2**16  # samples × tones in a block


def shards_for(channels: int) -> int:
    return min(max(channels // _SMALLEST, 1), _MOST)


def _threads() -> int:
    """As for BLAS: `OMP_NUM_THREADS`, or else the cores that this process may use."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdecimal():
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ShardedEngine:
    def __init__(self, model: Model, method: Method, form: Form) -> None:
        self._model = model
        self._hop = method.hop
        self._channels = form.channels
        self._format = format_for(model, method, form)
        count = shards_for(form.channels)
        bounds = [form.channels * shard // count for shard in range(count + 1)]
        self._shards = [
            (
                slice(first, stop),
                FixedEngine(
                    model,
                    method._replace(among=(first, form.channels)),
                    form._replace(shape=(stop - first,)),
                ),
            )
            for first, stop in pairwise(bounds)
        ]
        self._engines = [engine for _, engine in self._shards]
        self.reach = self._engines[0].reach

    @property
    def missing(self) -> int:
        return sum(engine.missing for engine in self._engines)

    @property
    def rejected(self) -> int:
        return sum(engine.rejected for engine in self._engines)

    def skip(self, count: int) -> None:
        for engine in self._engines:
            engine.skip(count)

    def advance(self, chunk: Chunk) -> Estimates:
        return self.advance_to(chunk, *chunk.hops(self._hop, self._model.tones.sample_rate))

    def advance_to(self, chunk: Chunk, index: Ints, time: Floats) -> Estimates:
        columns = self._format.columns(len(index) * self._channels)

        def fill(shard: tuple[slice, FixedEngine]) -> None:
            own, engine = shard
            engine.fill(Chunk(chunk.start, chunk.samples[:, own], chunk.times), index, columns)

        if chunk.samples.size * len(self._model.tones) >= _WORTH_THREADS and _threads() > 1:
            with ThreadPoolExecutor(_threads()) as pool:
                list(pool.map(fill, self._shards))
        else:
            for shard in self._shards:
                fill(shard)
        return self._format.estimates(index, time, columns)

    def noise_model(self, channel: int) -> NoiseModel:
        own, engine = next(shard for shard in self._shards if channel < shard[0].stop)
        return engine.noise_model(channel - own.start)

    def predict(self, times: Floats) -> tuple[Array, Floats]:
        values, bars = zip(*(engine.predict(times) for engine in self._engines), strict=True)
        return np.hstack(values), np.hstack(bars)

    def get_state(self) -> State:
        return {"shards": [engine.get_state() for engine in self._engines]}

    def set_state(self, state: State) -> None:
        if "format_1" in state:
            parts = [format_1.of_channels(state, own, self._channels) for own, _ in self._shards]
        else:
            parts = state["shards"]
        for engine, part in zip(self._engines, parts, strict=True):
            engine.set_state(part)
