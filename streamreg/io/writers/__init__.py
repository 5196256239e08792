"""Results to files, which stay readable while they grow, and can be continued after a crash."""

from streamreg.io.writers.base import Writer
from streamreg.io.writers.binary import JournalWriter, NumpyWriter
from streamreg.io.writers.parquet import ParquetWriter
from streamreg.io.writers.text import CsvWriter, JsonLinesWriter, json_lines
from streamreg.io.writers.wav import WavWriter

__all__ = ["WRITERS", "CsvWriter", "Writer", "json_lines"]

WRITERS: dict[str, type[Writer]] = {
    ".npy": NumpyWriter,
    ".csv": CsvWriter,
    ".jsonl": JsonLinesWriter,
    ".parquet": ParquetWriter,
    ".wav": WavWriter,
    ".srec": JournalWriter,
}
