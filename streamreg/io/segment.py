"""A stretch of a file that holds consecutive samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from streamreg.core.types import Array


@dataclass(frozen=True)
class Segment:
    path: Path
    index: int
    """The stream's number for the first sample."""
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    """In bytes."""
    order: Literal["C", "F"] = "C"
    restart: bool = False
    """No window may span its start."""

    @property
    def stop(self) -> int:
        return self.index + self.shape[0]

    def read(self, start: int, stop: int) -> Array:
        # Mapped anew each time, so that pages already read do not stay in this process.
        stored = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(stored[start - self.index : stop - self.index], order="C")
