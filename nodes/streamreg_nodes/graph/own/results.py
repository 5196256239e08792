"""Checking what a user's code returns, so that a slip is told at its own node."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamreg.core import checks
from streamreg.core.columns import numbered
from streamreg.core.types import Array
from streamreg.io import limits
from streamreg_nodes.wire.messages import Stream

_ON_THE_WIRE = {"b": "|b1", "i": "<i8", "u": "<i8", "f": "<f8", "c": "<c16"}


@dataclass(frozen=True)
class ResultForm:
    """What the first block held, which all the others must hold too."""

    arrays: dict[str, tuple[str, list[int]]]
    """Each one's type, and the shape of a row."""

    @classmethod
    def of(cls, named: dict[str, Any]) -> "ResultForm":
        arrays = {}
        for name, values in named.items():
            array = _numbers(name, values)
            dtype = _ON_THE_WIRE[array.dtype.kind]
            if name == "samples":
                if array.ndim > 2:
                    raise ValueError(f"it gave the shape {array.shape}, not (time, channels)")
                dtype = "<c16" if array.dtype.kind == "c" else "<f8"
            arrays[name] = (dtype, list(array.shape[1:]))
        return cls(arrays)

    def describing(self, stream: Stream) -> Stream:
        """The stream, with these channels and this type of number. Units may have changed."""
        counts = {shape[0] for _, shape in self.arrays.values() if shape}
        if len(counts) > 1 and stream.channels:
            raise ValueError("its results must be (time,) or (time, channels), for one count")
        channels = stream.channels
        if counts != {len(channels)}:
            # Estimates of a single series use their second axis for tones or horizons.
            by_tone = stream.type == "estimates" and not channels
            channels = numbered(max(counts)) if counts and not by_tone else []
        limits.check_channels(len(channels))
        real = all(dtype != "<c16" for dtype, _ in self.arrays.values())
        return replace(stream, channels=channels, details=stream.details | {"real": real}, units=[])

    def conformed(self, named: dict[str, Any], rows: int | None = None) -> dict[str, Array]:
        """Copies, since the user's code may use its buffers again."""
        if named.keys() != self.arrays.keys():
            before, now = (", ".join(names) or "None" for names in (self.arrays, named))
            raise ValueError(f"it gave {before} at first, and now {now}")
        arrays = {}
        for name, (dtype, shape) in self.arrays.items():
            array = _numbers(name, named[name])
            if not array.ndim or rows not in (None, len(array)):
                raise ValueError(
                    f"it was given {rows} rows and gave the shape {array.shape}; "
                    "each row needs a result, which may be NaN"
                )
            checks.fits_stream(f"its block of {name}", array, np.dtype(dtype), tuple(shape))
            if not np.can_cast(array.dtype, dtype, "same_kind"):
                raise ValueError(f"{name} was {np.dtype(dtype)} at first, and now {array.dtype}")
            arrays[name] = array.astype(dtype)
            if array.dtype.kind == "u" and (arrays[name] < 0).any():
                raise ValueError(f"{name} holds a whole number above 2⁶³ − 1; give it as a float")
        return arrays


def _numbers(name: str, values: Any) -> Array:
    if np.ma.isMaskedArray(values):
        return checks.numbers(name, values)
    if (array := np.asarray(values)).dtype.kind not in _ON_THE_WIRE:
        raise ValueError(f"{name} must be numbers, not {type(values).__name__} of {array.dtype}")
    return array
