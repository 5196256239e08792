"""Opening a file of any format, or several in order as one record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from streamreg.io import formats, piped
from streamreg.io.formats import FileFormat
from streamreg.io.joining import joined_recordings
from streamreg.io.options import ReadOptions
from streamreg.io.recording import Recording, with_rate
from streamreg.io.samples import Report
from streamreg.io.scratch import Scratch

_DEEPEST = 3  # archives within each other

FilePath = str | PathLike[str]


class _File(NamedTuple):
    name: str
    """As the user gave it."""
    path: Path
    """Of its unpacked copy, if it has one."""
    format: FileFormat
    scratch: tuple[Scratch, ...]

    def read(self, *arguments: object) -> Any:
        module, _, function = self.format.reader.rpartition(".")
        return getattr(import_module(f"streamreg.io.{module}"), function)(self.path, *arguments)


def open_recording(path: FilePath | Sequence[FilePath], **options: Any) -> Recording:
    """Open a file, or several in order as one record. The options are `ReadOptions`."""
    given = ReadOptions(**options)
    paths = [path] if isinstance(path, str | PathLike) else path
    files = [_unpacked(Path(one), given) for one in paths]
    if len({file.format.tabular for file in files}) != 1:
        raise ValueError("the files of one record must all be tables, or all be recordings")
    if len({Path(file.name).resolve() for file in files}) < len(files):
        raise ValueError("a file is listed twice")
    if files[0].format.tabular:
        return _open_tables(files, given)
    recordings = {}
    for file in files:
        recording = file.read(given)
        description = with_rate(recording.description, given, file.name)
        recordings[file.name] = replace(recording, description=description)
    recording = joined_recordings(recordings)
    return replace(recording, scratch=tuple(one for file in files for one in file.scratch))


def files_read(path: Path) -> list[Path]:
    """All that opening this path would read."""
    if path.suffix.lower() not in (".sigmf-meta", ".sigmf-data"):
        return [path]
    from streamreg.io.sigmf import pair_of

    return list(pair_of(path))


@contextmanager
def _about(name: str, error_class: type[Exception] = ValueError) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, error_class) as error:
        raise ValueError(f"{name}: {error}") from None


def _unpacked(path: Path, options: ReadOptions) -> _File:
    name = piped.NAME if path.name == piped.NAME else str(path)
    copies: tuple[Scratch, ...] = ()
    if path.is_fifo():
        copies = (Scratch(),)
        with path.open("rb") as pipe:
            # A pipe with a name of its own is more often a sensor's, and would never end.
            take = piped.copied if path.is_relative_to("/dev") else piped.gather
            gathered = take(pipe.fileno(), copies[0].folder)
        if isinstance(gathered, bytes):
            raise ValueError(f"{path} is a live feed: send it to standard input, and read -")
        path = gathered
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    file = _File(name, path, formats.format_of(path, options.dtype), copies)
    with _about(file.name):
        while file.format is formats.PACKED:
            if len(file.scratch) == _DEEPEST:
                raise ValueError("it is an archive of archives: unpack it first")
            scratch = Scratch()
            inner = file.read(scratch.folder, options.variable)
            form = formats.format_of(inner, options.dtype)
            file = _File(file.name, inner, form, (*file.scratch, scratch))
    return file


def _open_tables(files: list[_File], options: ReadOptions) -> Recording:
    from polars.exceptions import PolarsError

    from streamreg.io.tables.whole import joined_tables, read_table

    report = Report()
    tables = {}
    for file in files:
        with _about(file.name, PolarsError):
            tables[file.name] = file.read(options, report)
    names = files[0].name if len(files) == 1 else f"{files[0].name} to {files[-1].name}"
    with _about(names, PolarsError):
        return read_table(joined_tables(tables, report), options, report)
