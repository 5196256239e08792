"""Parquet, with the columns of the CSV form."""

import time
from contextlib import suppress
from threading import Lock, Timer
from typing import Any

from streamreg.core.types import State
from streamreg.io.writers.base import Arrays, Writer, joined, naming
from streamreg.io.writers.frames import to_frame, with_only

_LEAST_DELAY = 0.25  # seconds that rows wait for more before they are put in the file
_MOST_OVERHEAD = 0.05  # of the time, for putting them there


class ParquetWriter(Writer):
    """Rows reach the file when they fill a row group, at a `flush`, or after a short delay."""

    def __init__(self, *arguments: Any) -> None:
        from streamreg.io.writers.row_groups import RowGroups

        super().__init__(*arguments)
        self._groups = RowGroups(self._file, lambda: self.sync())
        self._lock = Lock()
        self._timer: Timer | None = None
        self._delay = _LEAST_DELAY

    def _append(self, blocks: list[Arrays]) -> None:
        frame = to_frame(joined(blocks), self._layout, self._source)
        with self._lock, naming(self._file):
            table = with_only(frame, self._groups.names or frame.columns, None).to_arrow()
            self._groups.add(table.replace_schema_metadata(self.metadata or None))
            if self._timer is None:
                self._timer = Timer(self._delay, self._when_due)
                self._timer.daemon = True
                self._timer.start()

    def _when_due(self) -> None:
        # The rows stay waiting, so the next flush meets the same error and reports it.
        with suppress(OSError):
            self._commit()

    def _commit(self) -> None:
        with self._lock, naming(self._file):
            self._cancel_timer()
            began = time.monotonic()
            self._groups.commit()
            self._delay = max((time.monotonic() - began) / _MOST_OVERHEAD, _LEAST_DELAY)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def flush(self) -> None:
        super().flush()
        self._commit()

    def relabel(self, metadata: dict[str, str]) -> None:
        """Replace the metadata, once there are rows."""
        self.flush()
        self.metadata = metadata
        with self._lock, naming(self._file):
            self._groups.relabel(metadata)

    def close(self) -> None:
        try:
            self._background.wait()
            if not self._groups.names:
                self._append([{}])
            self._commit()
        finally:
            with self._lock:
                self._cancel_timer()

    def get_state(self) -> State:
        return {"rows": self.rows, **self._groups.get_state()}

    def resume(self, state: State) -> None:
        self._groups.resume(state, self.rows * max(len(self._layout.channels), 1))
