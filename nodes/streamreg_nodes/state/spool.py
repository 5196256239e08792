"""A live source's messages, which cannot be made again, on disk until durable downstream."""

import os
from collections.abc import Callable
from functools import partial
from io import FileIO
from pathlib import Path

from streamreg_nodes.errors import ConfigError
from streamreg_nodes.state import records
from streamreg_nodes.state.checkpoint import WAY_OUT
from streamreg_nodes.state.folder import StateFolder
from streamreg_nodes.wire.codec import Frames


def _files(folder: StateFolder, node: str) -> dict[int, Path]:
    spools = (path for path in folder.files(node) if ".spool-" in path.suffix)
    return {int(path.name.rpartition("-")[2]): path for path in spools}


def everything(folder: StateFolder, node: str) -> list[Frames]:
    """The messages that a node which is not running has left."""
    paths = [path for _, path in sorted(_files(folder, node).items())]
    files = (records.records(path.read_bytes(), salvage=True) for path in paths)
    return [frames for file in files for frames, _ in file]


def check(folder: StateFolder, node: str, first: int) -> None:
    """Refuse a spool that has lost messages from number `first` on, other than by a crash."""
    before = None
    for start, path in sorted(_files(folder, node).items()):
        if start < first or not (stored := path.read_bytes()):
            continue
        ends = [end for _, end in records.records(stored)]
        if start != first:
            raise ConfigError(f"{before or path} is damaged; {WAY_OUT}")
        if not records.is_cut_short(stored[max(ends, default=0) :]):
            raise ConfigError(f"{path} is damaged; {WAY_OUT}")
        first += len(ends)
        before = path


class Spool:
    """A file for each checkpoint, named by the number of its first message."""

    def __init__(self, folder: StateFolder, node: str, first: int) -> None:
        self._folder = folder
        self._node = node
        self._files = _files(folder, node)
        """By their first message. To search the folder at each checkpoint would delay samples."""
        self.trim(first)
        self.recovered: list[Frames] = []
        """The messages from number `first` on that an earlier life left."""
        for start, path in sorted(self._files.items()):
            whole = list(records.records(path.read_bytes())) if start == first else []
            # What follows the last whole record is a write that the crash cut short.
            os.truncate(path, whole[-1][1] if whole else 0)
            self.recovered += [frames for frames, _ in whole]
            first += len(whole)
        self._file = self._open(first)

    def _open(self, first: int) -> FileIO:
        self._files[first] = path = self._folder.file(self._node, f"spool-{first}")
        return FileIO(path, "ab")

    def append(self, frames: Frames) -> None:
        rest = memoryview(
            records.record([f if isinstance(f, bytes) else f.tobytes() for f in frames])
        )
        while rest:
            rest = rest[self._file.write(rest) :]

    def cut(self, first: int) -> Callable[[], None]:
        """Begin a new file with message number `first`. Returns what closes the old one."""
        old = self._file
        self._file = self._open(first)
        return partial(_close, old)

    def trim(self, first: int) -> None:
        """Drop the files before that cut."""
        for start in sorted(self._files):
            if start < first:
                self._files.pop(start).unlink()

    def close(self) -> None:
        _close(self._file)


def _close(file: FileIO) -> None:
    with file:
        os.fsync(file.fileno())
