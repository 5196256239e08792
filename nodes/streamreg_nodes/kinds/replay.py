"""`replay`: samples from a recording."""

from collections.abc import Iterator
from pathlib import Path

from streamreg._types import Array
from streamreg.io import open_recording
from streamreg_nodes.kinds.base import ConfigPath, Source, SourceSettings
from streamreg_nodes.wire.messages import Stream


class ReplaySettings(SourceSettings):
    path: ConfigPath

    def reads(self) -> list[Path]:
        return [self.path]


class Replay(Source[ReplaySettings]):
    settings_class = ReplaySettings

    def __init__(self, settings: ReplaySettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        try:
            self._recording = open_recording(settings.path)
        except ValueError as error:
            raise ValueError(f"path {error}") from None
        given, stated = settings.sample_rate, self._recording.sample_rate
        if given and stated and given != stated:
            raise ValueError(f"sample_rate is {given:g}, but {settings.path} states {stated:g}")
        self.describe(
            self._recording.empty_block(), given or stated or 1.0, self._recording.start_time
        )

    def read(self, start: int) -> Iterator[tuple[int, Array]]:
        return self._recording.blocks(self.settings.block, start)


KIND = Replay
