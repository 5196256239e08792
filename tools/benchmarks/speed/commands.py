"""The command line as whole processes: start-up, the first ever run, and a large table."""

from collections.abc import Iterator
from statistics import median

import polars as pl
from numpy.testing import assert_allclose

from benchmarks import Cases, Row
from benchmarks.files import RATE, TONES, TRACK, python, save, scratch, signal, streamreg
from benchmarks.speed import comparison
from streamreg_nodes.cli.examples import write_inputs

_SMALL_JOBS = {
    "track": "tides.csv --periods 12.4206h,12h --window 30d",
    "forecast": "channel.npy --horizon 10",
    "regress": "rows.csv --target y",
    "beamform": "array.npy --steering steering.npy --train noise.npy",
}
_RUNS = 3
_ROWS = 1_000_000
_SCRIPT = f"""
import numpy as np, polars as pl, streamreg
y = pl.read_csv("x.csv")["level"].to_numpy()
columns = streamreg.SinusoidTracker({TONES}, sample_rate={RATE}).update(y).arrays()
amplitudes, columns["prediction_time"] = columns.pop("amplitudes"), columns["time"] + 1 / {RATE}
parts = abs(amplitudes), np.angle(amplitudes, deg=True), columns.pop("amplitude_std")
columns |= {{str(k): column for k, column in enumerate(c for part in parts for c in part.T)}}
pl.DataFrame(columns).write_csv("peer.csv")
"""


def _within(work: str, seconds: float, allowed: float) -> Row:
    return comparison(work, "The time allowed", (seconds, allowed), 1, " s", at_most=True)


def start(seed: int) -> Iterator[Row]:
    """The median of three runs, so that one may compile."""
    with scratch() as folder:
        write_inputs(folder)
        seconds = median(streamreg(folder, "--help").seconds for _ in range(_RUNS))
        yield _within("`streamreg --help`", seconds, 0.3)
        for command, arguments in _SMALL_JOBS.items():
            line = f"{command} {arguments} -o out.csv"
            seconds = median(streamreg(folder, line).seconds for _ in range(_RUNS))
            assert len(pl.read_csv(folder / "out.csv")) >= 1000
            yield _within(f"`streamreg {command}` on a small file", seconds, 2)


def first_run(command: str) -> Iterator[Row]:
    with scratch() as folder:
        write_inputs(folder)
        line = f"{command} {_SMALL_JOBS[command]} -o out.csv"
        cost = streamreg(folder, line, NUMBA_CACHE_DIR=str(folder / "kernels"))
        assert "compiling kernels" in cost.said
        yield _within(f"The first ever `streamreg {command}`, which compiles", cost.seconds, 12)


def compile_ahead(seed: int) -> Iterator[Row]:
    """A first run after it should be like any other."""
    with scratch() as folder:
        write_inputs(folder)
        cache = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        compiling = streamreg(folder, "compile", **cache).seconds
        lines = [f"{command} {arguments} -o out.csv" for command, arguments in _SMALL_JOBS.items()]
        costs = [streamreg(folder, line, **cache) for line in lines]
    assert not any("compiling" in cost.said for cost in costs)
    work = f"The slowest first run after `streamreg compile`, which took {compiling:.0f} s"
    yield _within(work, max(costs).seconds, 2)


def large_table(seed: int) -> Iterator[Row]:
    with scratch() as folder:
        save(folder, "x.csv", signal(seed, _ROWS))
        (folder / "script.py").write_text(_SCRIPT)
        ours = []
        peer = []
        for _ in range(_RUNS):
            ours.append(streamreg(folder, f"track x.csv {TRACK} -o out.csv").seconds)
            (folder / "peer.csv").unlink(missing_ok=True)
            peer.append(python(folder, "script.py").seconds)
        written = [pl.scan_csv(folder / name) for name in ("out.csv", "peer.csv")]
        assert len({len(table.collect_schema()) for table in written}) == 1
        assert_allclose(*(table.select("prediction").collect() for table in written), atol=1e-6)
    yield comparison(
        "`streamreg track`, a million rows from CSV to CSV, start-up included",
        "A script that holds it all in memory: polars and the same tracker",
        (_ROWS / median(ours), _ROWS / median(peer)),
        0.8,
    )


CASES: Cases = {
    "command-start": start,
    "command-large": large_table,
    **{f"first-run-{name}": lambda _, name=name: first_run(name) for name in _SMALL_JOBS},
    "compile-ahead": compile_ahead,
}
