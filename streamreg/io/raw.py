"""Samples as bare bytes, in SigMF's names for their types."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamreg.core.columns import numbered
from streamreg.core.types import Array
from streamreg.io import limits
from streamreg.io.samples import Description

_DATATYPE = re.compile(r"([rc]?)([ius]8|f32|f64|[ius]16|[ius]32)(?:_([lb])e)?")
_ALIASES = {"complex64": "cf32", "complex128": "cf64", "float32": "f32", "float64": "f64"}
_ALIASES |= {"int8": "i8", "uint8": "u8", "int16": "i16", "int32": "i32", "fc32": "cf32"}
_ALIASES |= {"sc16": "ci16", "sc8": "ci8"}
RAW_SUFFIXES = {".cfile": "cf32", ".fc32": "cf32", ".sc16": "ci16"} | {
    f".{name}": name for name in ("cf32", "cf64", "ci16", "cs16", "ci8", "cs8", "cu8", "f32")
}


@dataclass(frozen=True)
class RawFormat:
    number: np.dtype
    real: bool
    channels: int = 1

    @classmethod
    def named(cls, name: str, channels: int = 1) -> "RawFormat":
        """Little-endian unless the name ends in `_be`."""
        if not (match := _DATATYPE.fullmatch(_ALIASES.get(name.lower(), name.lower()))):
            raise ValueError(f"{name!r} is not a datatype like cf32, ci16, cu8, rf32 or ri16_be")
        limits.check_channels(channels)
        order = ">" if match[3] == "b" else "<"
        kind = match[2][0].replace("s", "i")
        return cls(np.dtype(f"{order}{kind}{int(match[2][1:]) // 8}"), match[1] != "c", channels)

    @property
    def shape(self) -> tuple[int, int]:
        """Of one sample as stored."""
        return self.channels, 1 if self.real else 2

    @cached_property
    def size(self) -> int:
        """The bytes in one sample of every channel."""
        return self.number.itemsize * self.channels * self.shape[1]

    def describe(self, sample_rate: float | None, start_time: str | None = None) -> Description:
        channels = numbered(self.channels) if self.channels > 1 else []
        return Description(self.real, channels, sample_rate, start_time)

    def decode(self, stored: Array) -> Array:
        """Integers are scaled to ±1, so that a signal has one size whatever its datatype."""
        # Single precision holds 16-bit integers exactly.
        values = stored.astype(np.result_type(self.number.newbyteorder("="), np.float32))
        if self.number.kind != "f":
            values *= 2.0 ** (1 - 8 * self.number.itemsize)
            values -= self.number.kind == "u"
        if not self.real:
            values = values.view(np.result_type(values, np.complex64))
        return values[:, 0, 0] if self.channels == 1 else values[:, :, 0]

    def check(self, payload: bytes | memoryview) -> None:
        if len(payload) % self.size:
            raise ValueError(f"not a whole number of {self.size}-byte samples; check --dtype")

    def from_bytes(self, payload: bytes | memoryview) -> Array:
        self.check(payload)
        return self.decode(np.frombuffer(payload, self.number).reshape(-1, *self.shape))
