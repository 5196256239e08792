"""What it costs to read each form of file."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import Cases, Row, files
from benchmarks.files import BLOCK
from benchmarks.sweep import microseconds
from streamreg.io import open_recording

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


def _read(path: Path) -> int:
    return sum(piece.samples.size for piece in open_recording(path).pieces(BLOCK, 0))


def readers(seed: int) -> Iterator[Row]:
    y = files.signal(seed, _SAMPLES)
    with files.scratch() as folder:
        for form, name in _FORMS.items():
            cost = microseconds(partial(_read, files.save(folder, name, y)))
            yield {"File": form, "Reading, µs a sample": cost}


CASES: Cases = {"readers": readers}
