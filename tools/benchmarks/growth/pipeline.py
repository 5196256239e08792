"""A whole pipeline: its time after start-up, and the peak memory of its largest process."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks import Cases, Row, rounded
from benchmarks.pipelines import chain, record, running
from streamreg.simulate import FadingChannel

SIZES = {"stream": 2_000_000, "window": 256, "channels": 1}


def cost(seed: int, stream: int, window: int, channels: int) -> tuple[float, float]:
    channel, peak = FadingChannel(seed=seed), 0.0
    period = channel.samples(0, 20_000 * channels).astype(np.complex64).reshape(channels, -1).T
    tracker = {"kind": "sinusoids", "frequencies": channel.frequencies.tolist(), "window": window}
    with TemporaryDirectory() as folder:
        record(Path(folder, "in.npy"), period, stream)
        with running(Path(folder), chain({"kind": "replay", "path": "in.npy"}, tracker)) as run:
            began, _ = run.glimpse()
            while run.process.poll() is None:
                with suppress(psutil.Error, OSError, IndexError):  # They end as they are read.
                    peak, ended = (
                        max(peak, max(run.peak_megabytes(), default=0)),
                        time.perf_counter(),
                    )
                time.sleep(0.02)
            assert run.process.returncode == 0
    return ended - began, peak


def pipeline(seed: int) -> Iterator[Row]:
    seconds, peak = cost(seed, **SIZES)
    base = ", ".join(f"{name} {size:,}" for name, size in SIZES.items())
    row = {"Work": f"Tracker in a pipeline, by its largest process: {base}"}
    row["Base"] = f"{rounded(seconds)} s, {rounded(peak)} MB"
    for name, size in SIZES.items():
        longer, larger = cost(seed, **SIZES | {name: 10 * size})
        row[f"10× {name}"] = f"{longer / seconds:.1f}×, {larger / peak:.1f}×"
    yield row


CASES: Cases = {"pipeline": pipeline}
