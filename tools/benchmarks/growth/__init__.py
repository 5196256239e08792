"""What ten times the stream, the window or the channels costs. All cases share one table."""

import time
import tracemalloc
from collections.abc import Callable, Iterator

from benchmarks import Row, rounded


def growth(work: str, prepare: Callable[..., Callable[[], object]], **sizes: int) -> Iterator[Row]:
    """One row: time and peak memory with each of `sizes` in turn made ten times larger.

    `prepare(**sizes)` makes the input and returns the job, so that only the job is measured.
    """
    seconds, peak = _cost(prepare(**sizes))
    base = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    row = {"Work": f"{work}: {base}", "Base": f"{rounded(seconds)} s, {rounded(peak / 1e6)} MB"}
    for name in ("stream", "window", "channels"):
        row[f"10× {name}"] = ""
        if name in sizes:
            longer, larger = _cost(prepare(**{**sizes, name: 10 * sizes[name]}))
            row[f"10× {name}"] = f"{longer / seconds:.1f}×, {larger / peak:.1f}×"
    yield row


def _cost(job: Callable[[], object]) -> tuple[float, int]:
    job()
    started = time.perf_counter()
    job()
    seconds = time.perf_counter() - started
    tracemalloc.start()  # sees NumPy's and numba's arrays; it slows Python, hence its own run
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak
