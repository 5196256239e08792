"""A whole command beside its estimator, with one thing varied at a time."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks import Cases, Row, files, rounded
from benchmarks.files import BLOCK, RATE, TONES, TRACK
from streamreg import SinusoidTracker
from streamreg.core.types import Array

_SAMPLES = 2**19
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


CASES: Cases = {"command": commands}
