"""Readers, whole commands and live feeds, each with one thing varied at a time."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import Cases, Row, files, rounded
from benchmarks.files import BLOCK, RATE, TONES, TRACK
from benchmarks.sweep import microseconds
from example_sensor import MOSQUITTO, broker, free_port, sensor
from streamreg import SinusoidTracker
from streamreg._types import Array
from streamreg.io import open_recording
from streamreg_nodes.runtime.inline import Inline

_SAMPLES = 2**19
_FORMS = {
    "NumPy": "x.npy",
    "Raw": "x.f32",
    "SigMF, 16 bits": "x.sigmf-meta",
    "WAV": "x.wav",
    "FLAC": "x.flac",
    "`.srec`": "x.srec",
    "Parquet": "x.parquet",
    "JSON Lines": "x.jsonl",
    "CSV": "x.csv",
    "CSV, 64 channels": "wide.csv",
    "CSV, ISO dates": "dates.csv",
    "CSV, day first, decimal commas": "continental.csv",
    "CSV, month first, AM and PM": "american.csv",
    "Spaces between columns": "spaces.txt",
    "CSV, uneven times": "uneven.csv",
    "CSV, 1% of cells `NA`": "missing.csv",
    "CSV, 1% of rows absent": "gaps.csv",
}
_COMMANDS = {
    "CSV to CSV": "x.csv -o out.csv",
    "1,024 samples only": "x.csv -o out.csv",
    "To standard output": "x.csv",
    "From standard input": "- -o out.csv < x.csv",
    "To JSON Lines": "x.csv -o out.jsonl",
    "To Parquet": "x.csv -o out.parquet",
    "NumPy to NumPy": "x.npy -o out.npy",
    "64 channels": "wide.csv -o out.csv",
    "Dates": "dates.csv -o out.csv",
    "Uneven times": "uneven.csv -o out.csv",
    "1% of cells `NA`": "missing.csv -o out.csv",
    "1% of rows absent": "gaps.csv -o out.csv",
    "`--decimate 4`": "x.csv -o out.csv --decimate 4",
    "`--plot`": "x.csv -o out.csv --plot out.png",
}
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


def _read(path: Path) -> int:
    return sum(piece.samples.size for piece in open_recording(path).pieces(BLOCK, 0))


def readers(seed: int) -> Iterator[Row]:
    y = files.signal(seed, _SAMPLES)
    with files.scratch() as folder:
        for form, name in _FORMS.items():
            cost = microseconds(partial(_read, files.save(folder, name, y)))
            yield {"File": form, "Reading, µs a sample": cost}


def _tracking_seconds(name: str, y: Array) -> float:
    """For the library, on what the file holds."""
    times = files.uneven_times(len(y)) if name == "uneven.csv" else None
    y = np.where(files.lost(len(y)), np.nan, y) if name in ("missing.csv", "gaps.csv") else y
    y = np.ascontiguousarray(y.reshape(64, -1).T) if name == "wide.csv" else y
    for rows in (1024, len(y)):  # the first loads the kernels
        tracker, block = SinusoidTracker(TONES, sample_rate=RATE), BLOCK // y[0].size
        began = time.perf_counter()
        for at in range(0, rows, block):
            part = slice(at, min(at + block, rows))
            tracker.update(y[part], times=None if times is None else times[part])
    return time.perf_counter() - began


def commands(seed: int) -> Iterator[Row]:
    with files.scratch() as folder:
        for variation, arguments in _COMMANDS.items():
            y = files.signal(seed, 1024 if "1,024" in variation else _SAMPLES)
            name = next(word for word in arguments.split() if "." in word and "out" not in word)
            files.save(folder, name, y)
            alone = _tracking_seconds(name, y[::4] if "decimate" in arguments else y)
            cost = files.streamreg(folder, f"track {TRACK} {arguments}")
            yield {
                f"`streamreg track`, two tones, {_SAMPLES:,} samples": variation,
                "Whole process, s": rounded(cost.seconds),
                "The tracker alone, s": rounded(alone),
                "Peak memory, MB": rounded(cost.megabytes),
            }


def _top_rate(scheme: str, dtype: str | None, rows: int, port: int) -> float:
    """Samples a second that reach the pipeline, from a sender that never rests."""
    options = ["--rows", rows, "--broker", port, *["--raw"] * bool(dtype)]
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


CASES: Cases = {"files": readers, "command": commands, "feeds": feeds}
