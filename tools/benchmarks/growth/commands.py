"""Whole commands, whose memory is the peak resident size of their process."""

from collections.abc import Iterator

from benchmarks import Cases, Row, files, rounded

_SAMPLES = 400_000
_JOBS = {
    "CSV to CSV": ("x.csv", "out.csv"),
    "Parquet to Parquet": ("x.parquet", "out.parquet"),
    "NumPy to NumPy": ("x.npy", "out.npy"),
}


def commands(seed: int) -> Iterator[Row]:
    with files.scratch() as folder:
        for work, (name, output) in _JOBS.items():
            costs = []
            for count in (1024, _SAMPLES, 10 * _SAMPLES):  # the first caches the kernels
                files.save(folder, name, files.signal(seed, count))
                costs.append(files.streamreg(folder, f"track {name} {files.TRACK} -o {output}"))
            _, base, long = costs
            slower, larger = long.seconds / base.seconds, long.megabytes / base.megabytes
            yield {
                "Work": f"`streamreg track`, {work}, whole process: stream {_SAMPLES:,}",
                "Base": f"{rounded(base.seconds)} s, {rounded(base.megabytes)} MB",
                "10× stream": f"{slower:.1f}×, {larger:.1f}×",
                "10× window": "",
                "10× channels": "",
            }


CASES: Cases = {"command": commands}
