"""What weights follow from, besides their training snapshots."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from streamreg.arrays.loading.symmetry import opposites
from streamreg.arrays.settings import BeamformerSettings
from streamreg.core.columns import Layout, numbered
from streamreg.core.common_settings import outliers_under
from streamreg.core.types import Array

_SEPARABLE = 1e-8  # of a steering vector's length


class SingularError(ValueError):
    """These training snapshots give no weights."""


class Origin(Enum):
    """Where the training snapshots come from."""

    OWN_PAST = auto()
    """The stream under test, so that they hold the target."""
    SEPARATE = auto()
    CELLS = auto()
    """The range cells on both sides of the one under test, in no order of time."""


class BeamDesign:
    def __init__(self, settings: BeamformerSettings, origin: Origin = Origin.SEPARATE) -> None:
        self.steering = np.asarray(settings.steering)
        if not self.steering.ndim or not self.steering.size or not self.steering.any(axis=-1).all():
            raise ValueError(
                "steering must be a vector with one entry for each sensor, not all zero, "
                "or an array of such rows"
            )
        self.origin = origin
        self.joint = settings.joint
        self.rule: float | str = settings.settings()["loading"]
        self.automatic = self.rule == "auto"
        self.rejects = outliers_under(self.rule, settings.outliers) == "reject"
        self.mismatch = settings.mismatch
        self.in_beam: Callable[[Array], bool] | None = None
        """Where the geometry is known: whether a signature is that of a wave in the main beam."""
        self.shape = self.steering.shape[:-1]
        self.sensors = self.steering.shape[-1]
        self.vectors = self.steering.reshape(-1, self.sensors)
        if self.joint and not independent(self.vectors):
            raise ValueError("steering must have independent rows to estimate the targets jointly")
        units = unit_rows(self.vectors)
        self.opposites = [
            opposites(units if self.joint else row[None]) if self.automatic else None
            for row in units
        ]
        """For each target, the array's symmetry, if its steering shows one."""

    def check_window(self, window: int) -> None:
        if self.rule == 0 and window < self.sensors:
            raise ValueError(
                f"loading 0 needs a window of {self.sensors} snapshots or more, not {window}"
            )

    def layout(self, sample_rate: float) -> Layout:
        """Several targets are the channels of the results."""
        return Layout(sample_rate, numbered(len(self.vectors)) if self.shape else ())


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def independent(vectors: Array) -> bool:
    return bool(np.linalg.matrix_rank(unit_rows(vectors), _SEPARABLE) == len(vectors))
