"""`replay`: samples from a recording."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from streamreg.io import limits, open_recording
from streamreg.io.about import Input
from streamreg.io.opening import files_read
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Piece
from streamreg_nodes.graph.node import BaseSource, ConfigPath, SourceSettings
from streamreg_nodes.wire.messages import Stream

_log = logging.getLogger("streamreg")


class ReplaySettings(SourceSettings, ReadOptions):
    path: ConfigPath | Annotated[list[ConfigPath], Field(min_length=1)]
    """A file, or a list of files that are one record in that order."""

    @property
    def paths(self) -> list[Path]:
        return self.path if isinstance(self.path, list) else [self.path]

    def reads(self) -> list[Path]:
        return [part for path in self.paths for part in files_read(path)]


class Replay(BaseSource[ReplaySettings]):
    settings_class = ReplaySettings

    def __init__(self, settings: ReplaySettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        options = settings.model_dump(include=set(ReadOptions.model_fields))
        self._recording = recording = open_recording(settings.paths, **options)
        given = settings.model_dump(include=set(options), exclude_defaults=True)
        provenance = {"input": Input.of(settings.reads(), given).model_dump()}
        self.output = replace(Stream.of_samples(recording.description), provenance=provenance)
        self.rows = recording.rows
        self.report = recording.report
        self.block = limits.block_rows(settings.block, len(self.output.channels))
        self.regroup: Callable[[Iterator[Piece]], Iterator[Piece]] = iter
        """With `block`, for a command to set once it knows what the samples are for."""

    def pieces(self, start: int) -> Iterator[Piece]:
        for warning in self._recording.report.warnings:
            _log.warning("%s", warning)
        return self.regroup(self._recording.pieces(self.block, start))


KIND = Replay
