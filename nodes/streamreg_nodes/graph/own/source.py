"""A user's `BaseSource`, as a node of the pipeline."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from streamreg.core import checks
from streamreg.core.types import Array
from streamreg.io import limits
from streamreg.io.samples import Description, Piece
from streamreg_nodes.graph.node import BaseSource, Host
from streamreg_nodes.graph.own.code import Parameters, reporting
from streamreg_nodes.graph.own.results import ResultForm
from streamreg_nodes.graph.own.settings import OwnSourceSettings, arguments
from streamreg_nodes.wire.messages import Stream

_SHARED_KEYS = ("sample_rate", "block")
_END: Any = object()
_log = logging.getLogger("streamreg")


class OwnSource(BaseSource[OwnSourceSettings]):
    """Its blocks are spooled like a live feed's, so that `read` need not give the same twice."""

    settings_class = OwnSourceSettings
    described_on_open = True
    code: ClassVar[Any]
    folder: ClassVar[Path]

    def __init__(self, settings: OwnSourceSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        parameters = Parameters(self.code)
        keys = arguments(settings, parameters, _SHARED_KEYS, self.folder)
        for name in parameters.named.keys() & _SHARED_KEYS:
            if name in settings.model_fields_set or name in parameters.required:
                if getattr(settings, name) is None:
                    raise ValueError(f"{name} is missing")
                keys[name] = getattr(settings, name)
        with reporting(settings.kind):
            self._source = self.code(**keys)
        self._is_device = not Parameters(self._source.read).named

    @classmethod
    def vet(cls, settings: OwnSourceSettings) -> None:
        arguments(settings, Parameters(cls.code), _SHARED_KEYS, cls.folder)

    def open(self, host: Host) -> None:
        super().open(host)
        with reporting(self.settings.kind):
            self._source.open()
        try:
            self._begin_reading()
        except BaseException:
            self.close()
            raise

    def _begin_reading(self) -> None:
        blocks = self._read()
        first = next(blocks, None)
        self._blocks = chain([] if first is None else [first], blocks)
        self._next = self.position
        if self.output is None:
            if first is None:
                raise ValueError("read() ended before it gave any samples")
            self.output = self._described(first)
        elif self._is_device and first is not None and self.output.start_time:
            since = datetime.now(UTC) - datetime.fromisoformat(self.output.start_time)
            due = round(since.total_seconds() * self.output.sample_rate) - len(first)
            self._next = max(due, self.position)
            lost = self._next - self.position
            _log.warning("%s was down for about %s samples", self.settings.kind, f"{lost:,}")

    def _read(self) -> Iterator[Array]:
        with reporting(self.settings.kind):
            given = self._source.read() if self._is_device else self._source.read(self.position)
            blocks = iter(given)
        if isinstance(given, np.ndarray):
            raise ValueError("read() must yield its blocks, not return an array")
        is_one_column = len(self._source.channels) == 1
        while True:
            with reporting(self.settings.kind):
                if (block := next(blocks, _END)) is _END:
                    return
            if len(samples := np.atleast_1d(checks.numbers("what read() yields", block))):
                yield samples[:, None] if is_one_column and samples.ndim == 1 else samples

    def _described(self, first: Array) -> Stream:
        rate = self.settings.sample_rate or self._source.sample_rate
        began = None
        if rate is not None:
            rate = checks.positive("sample_rate", rate)
            if self._is_device:
                began = (datetime.now(UTC) - timedelta(seconds=len(first) / rate)).isoformat()
        names = list(map(str, self._source.channels))
        if names and first.shape[1:] != (len(names),):
            raise ValueError(f"read() gave the shape {first.shape}, not (time, {len(names)})")
        stream = Stream.of_samples(Description(True, names, rate, began))
        return ResultForm.of({"samples": first}).describing(stream)

    def pieces(self, start: int) -> Iterator[Piece]:
        channels = len(self.output.channels)
        dtype = "<f8" if self.output.details["real"] else "<c16"
        form = ResultForm({"samples": (dtype, [channels] if channels else [])})
        # Nobody knows exactly how many samples a device lost, so no window may span the break.
        restart = self._is_device and start > 0
        for block in self._blocks:
            piece = Piece(self._next, form.conformed({"samples": block})["samples"], None, restart)
            yield from piece.cut(limits.block_rows(self.settings.block, channels))
            self._next = piece.stop
            restart = False

    def close(self) -> None:
        with reporting(self.settings.kind):
            self._source.close()
