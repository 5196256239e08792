"""What the kinds `bearing` and `wideband` share."""

from pathlib import Path
from typing import Any

import numpy as np

from streamreg.core.types import Array
from streamreg.io.recording import map_numpy
from streamreg_nodes.graph.node import ConfigPath, ConsumerSettings
from streamreg_nodes.wire.messages import Stream


class ArraySettings(ConsumerSettings):
    """The keys are the estimator's arguments, and have its defaults."""

    positions: ConfigPath | list[list[float]] | list[float]
    """A row for each sensor, or a .npy file of them."""
    band: list[float] | None = None
    frame: int | None = None
    window: int | None = None
    hop: int | None = None
    loading: float | str | None = None

    def reads(self) -> list[Path]:
        return [self.positions] if isinstance(self.positions, Path) else []

    def arguments(self, stream: Stream) -> dict[str, Any]:
        positions = self._positions()
        sensors = len(stream.channels) or 1
        if not stream.details["real"]:
            raise ValueError("input must be real; for complex snapshots use the kind 'beamformer'")
        if positions.shape[:1] != (sensors,):
            raise ValueError(f"positions must have a row for each of the {sensors} channels")
        given = self.model_dump(
            exclude={*ConsumerSettings.model_fields, "positions"}, exclude_none=True
        )
        return {**given, "positions": positions, "sample_rate": stream.sample_rate}

    def _positions(self) -> Array:
        given = self.positions
        try:
            return np.array(map_numpy(given) if isinstance(given, Path) else given)
        except ValueError as error:
            raise ValueError(f"positions cannot be read: {error}") from None
