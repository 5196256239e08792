"""`cube`: the range cells of recorded radar cubes, as snapshots."""

from collections.abc import Iterator
from pathlib import Path

from streamreg.arrays.cells import as_snapshots, in_order
from streamreg.core.types import Array
from streamreg.io.recording import map_numpy
from streamreg_nodes.graph.node import BaseSource, ConfigPath, SourceSettings
from streamreg_nodes.wire.messages import Stream


class CubeSettings(SourceSettings):
    path: ConfigPath
    """A .npy file."""
    axes: str
    """The array's axes in order, like "pulse,antenna,range", with "cube" for several."""

    def reads(self) -> list[Path]:
        return [self.path]


class Cube(BaseSource[CubeSettings]):
    settings_class = CubeSettings

    def __init__(self, settings: CubeSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        cubes = self._mapped()
        self._count, self._ranges = cubes.shape[:2]
        self.describe(as_snapshots(cubes[:0]), settings.sample_rate)
        self.output.details["ranges"] = self._ranges

    def _mapped(self) -> Array:
        try:
            stored = map_numpy(self.settings.path)
        except ValueError as error:
            raise ValueError(f"path {error}") from None
        return in_order(stored, self.settings.axes)

    def read(self, start: int) -> Iterator[tuple[int, Array]]:
        # Whole cubes, since a cell's weights need the cells after it.
        size = max(self.settings.block // self._ranges, 1)
        for first in range(start // self._ranges, self._count, size):
            # Mapped anew each time, so that pages already read do not stay in this process.
            yield first * self._ranges, as_snapshots(self._mapped()[first : first + size]).copy()


KIND = Cube
