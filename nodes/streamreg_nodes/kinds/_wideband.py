"""What the kinds `bearing` and `wideband` share."""

from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from streamreg.core.estimator import Estimator
from streamreg.core.types import Array
from streamreg.io.recording import map_numpy
from streamreg_nodes.graph.node import ConfigPath, ConsumerSettings
from streamreg_nodes.kinds._estimator import EstimatorNode
from streamreg_nodes.wire.messages import Stream

_Estimator = TypeVar("_Estimator", bound=Estimator[Any])


class PositionKeys(ConsumerSettings):
    positions: ConfigPath | list[list[float]] | list[float]
    """A row (east, north, up) for each sensor, or a .npy file of them."""

    def reads(self) -> list[Path]:
        return [self.positions] if isinstance(self.positions, Path) else []


class ArrayNode(EstimatorNode[PositionKeys, _Estimator]):
    def arguments(self, samples: Stream) -> dict[str, Any]:
        positions = self._positions()
        sensors = len(samples.channels) or 1
        if not samples.details["real"]:
            raise ValueError("input must be real; for complex snapshots use the kind 'beamformer'")
        if positions.shape[:1] != (sensors,):
            raise ValueError(f"positions must have a row for each of the {sensors} channels")
        return super().arguments(samples) | {"positions": positions}

    def _positions(self) -> Array:
        given = self.settings.positions
        try:
            return np.array(map_numpy(given) if isinstance(given, Path) else given)
        except ValueError as error:
            raise ValueError(f"positions cannot be read: {error}") from None
