"""`replay`: samples from a recording."""

from collections.abc import Callable, Iterator
from pathlib import Path

from streamreg.io import limits, open_recording
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Piece
from streamreg_nodes.graph.node import ConfigPath, Source, SourceSettings
from streamreg_nodes.wire.messages import Stream


class ReplaySettings(SourceSettings, ReadOptions):
    path: ConfigPath
    """Its suffix tells the format; with an unknown one, it is a table."""

    def reads(self) -> list[Path]:
        return [self.path]


class Replay(Source[ReplaySettings]):
    settings_class = ReplaySettings

    def __init__(self, settings: ReplaySettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        options = settings.model_dump(include=set(ReadOptions.model_fields))
        self._recording = recording = open_recording(settings.path, **options)
        self.output = Stream.of_samples(recording.description)
        self.rows = recording.rows
        self.report = recording.report
        self.block = limits.block_rows(settings.block, len(self.output.channels))
        self.regroup: Callable[[Iterator[Piece]], Iterator[Piece]] = iter
        """With `block`, for a command to set once it knows what the samples are for."""

    def pieces(self, start: int) -> Iterator[Piece]:
        return self.regroup(self._recording.pieces(self.block, start))


KIND = Replay
