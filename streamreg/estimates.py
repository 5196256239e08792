"""What a streaming estimator returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from streamreg._types import Array


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Arrays with one row for each estimate. A field that does not apply is None.

    With several channels, every field but `index` and `time` has a channel axis after the rows.
    With a list of horizons, `prediction` and `prediction_std` have one more axis, last.
    """

    index: Array
    """The last sample of the window."""
    time: Array
    """The time of that sample, in the unit that the sample rate is counted per."""
    status: Array
    """Bits of `Status`."""
    amplitudes: Array | None = None
    penalty: Array | None = None
    loading: Array | None = None
    amplitude_std: Array | None = None
    intercept: Array | None = None
    noise_variance: Array | None = None
    prediction: Array | None = None
    prediction_std: Array | None = None
    """For the observation, noise included."""
    window: Array | None = None
    """The window that was used, where the estimator picks it."""
    frequencies: Array | None = None
    """Beside `amplitudes`, where the estimator finds them."""
    threshold: Array | None = None
    """The magnitude that noise alone exceeds at the false-alarm rate that was named."""
    detected: Array | None = None
    cube: Array | None = None
    range: Array | None = None
    """With `cube`, which cell of which radar cube the row is for."""
    bearing: Array | None = None
    """Where a wave comes from, in degrees clockwise from north."""
    speed: Array | None = None
    coherence: Array | None = None
    """The share of the sensors' power that this wave explains."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={array.shape}" for name, array in self.arrays().items())
        return f"Estimates({shapes})"

    def arrays(self) -> dict[str, Array]:
        """The fields that apply, by name."""
        return {name: array for name in _FIELDS if (array := getattr(self, name)) is not None}

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the results of successive calls."""
        # A result with no rows may date from before the stream's shape was known.
        tables = [part.arrays() for part in parts if len(part)] or [parts[-1].arrays()]
        return cls(**{name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


_FIELDS = tuple(field.name for field in fields(Estimates))
