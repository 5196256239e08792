"""Checking that a file which was piped too slowly to be told from a feed was read as the file."""

import hashlib
import time

import numpy as np

from streamreg.io import open_recording, piped
from streamreg.io.options import ReadOptions
from streamreg.io.piped import ADVICE
from streamreg.io.samples import Description, Piece
from streamreg.io.scratch import Scratch
from streamreg.io.timeline.record import blank_rows

MOST_BYTES = 2**30

_PATIENCE_SECONDS = 10.0
_AHEAD = 2  # times the wall clock's speed
_BLOCK = 2**16


class _Digest:
    """Of the rows that hold readings, however they are cut and their channels ordered."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._hash = hashlib.sha256()
        self.seconds = 0.0
        """The time of the last row."""

    def add(self, piece: Piece) -> None:
        rows = np.flatnonzero(~blank_rows(piece.samples))
        if not len(rows):
            return
        channels = self._description.channels
        samples = piece.samples[:, np.argsort(channels)] if channels else piece.samples
        table = np.column_stack([piece.start + rows, samples[rows]])
        self._hash.update(np.nan_to_num(table).tobytes())
        on_grid = (piece.start + rows[-1]) * self.step
        self.seconds = float(on_grid if piece.times is None else piece.times[rows[-1]])

    @property
    def step(self) -> float:
        return 1 / (self._description.sample_rate or 1.0)

    def matches(self, other: "_Digest") -> bool:
        on_time = abs(self.seconds - other.seconds) < self.step / 2
        return on_time and self._hash.digest() == other._hash.digest()


class Replica:
    """A copy of standard input, kept while its times run ahead of the clock, as no sensor's do."""

    def __init__(self, first: bytes) -> None:
        self._scratch = Scratch()
        self._path = self._scratch.folder / piped.NAME
        self._began = time.monotonic() - piped.LONGEST_SECONDS
        self._bytes = 0
        self._live = False
        self._given: _Digest | None = None
        self.write(first)

    def write(self, chunk: bytes) -> None:
        self._bytes += len(chunk)
        if self._live or self._bytes > MOST_BYTES:
            self._path.unlink(missing_ok=True)
            return
        with self._path.open("ab") as copy:
            copy.write(chunk)

    def see(self, piece: Piece, description: Description) -> None:
        """Take account of samples that the feed gave."""
        if self._live:
            return
        self._given = self._given or _Digest(description)
        self._given.add(piece)
        self._live = self._elapsed() > _PATIENCE_SECONDS and not self._is_ahead()

    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _is_ahead(self) -> bool:
        return self._given is not None and abs(self._given.seconds) > _AHEAD * self._elapsed()

    def check(self, options: ReadOptions) -> None:
        """Once the input has ended, refuse it if the feed gave other samples than the file does."""
        if self._live or not (self._given and self._is_ahead()):
            return
        if self._bytes > MOST_BYTES:
            raise ValueError(f"past {MOST_BYTES:,} bytes, the results cannot be checked: {ADVICE}")
        given = {name: getattr(options, name) for name in ReadOptions.model_fields}
        try:
            recording = open_recording(self._path, **given)
        except ValueError as error:
            raise ValueError(f"the results are in doubt: {ADVICE}. {error}") from None
        whole = _Digest(recording.description)
        for piece in recording.pieces(_BLOCK, 0):
            whole.add(piece)
        if not whole.matches(self._given):
            raise ValueError(f"the results are not those of the whole input: {ADVICE}")
