"""Checks of arguments, with messages that name the argument and what is wrong with it."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core.spelling import suggest
from streamreg.core.types import Array

LARGEST_SAMPLE = 1e150
"""Anything larger marks a missing sample: its square could not be summed."""
LARGEST_INDEX = 2**62


def whole(name: str, value: object, least: int = 1, most: int = LARGEST_INDEX) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        bound = f"at least {least}" if int(value) < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, not {value}")
    return int(value)


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def number_or_rule(name: str, value: object, rules: Collection[str]) -> float | str:
    if isinstance(value, str):
        if value not in rules:
            raise ValueError(f"{name} {value!r} is not a rule; {suggest(value, rules)}")
        return value
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf:
        return float(value)
    raise ValueError(
        f"{name} must be a finite number, 0 or more, or one of {', '.join(rules)}; not {value!r}"
    )


def numbers(name: str, values: ArrayLike) -> Array:
    """The values in double precision, real or complex as given. Masked entries become NaN."""
    array = np.asanyarray(values)
    if (kind := array.dtype.kind) not in "biufc":
        raise ValueError(f"{name} must hold real or complex numbers, not {array.dtype}")
    array = array.astype(complex if kind == "c" else float, copy=False)
    return array if type(array) is np.ndarray else np.asarray(np.ma.filled(array, np.nan))


def finite(name: str, values: ArrayLike) -> Array:
    array = numbers(name, values)
    if not present(array).all():
        raise ValueError(f"{name} must be finite")
    return array


def present(samples: Array) -> Array:
    """False where a sample is missing."""
    with np.errstate(over="ignore"):
        mask: Array = np.abs(samples) <= LARGEST_SAMPLE
    return mask


def all_present(samples: Array) -> bool:
    """A quick, sufficient test: one BLAS pass, which any missing sample fails."""
    return float(np.vdot(samples, samples).real) <= LARGEST_SAMPLE**2


def fits_stream(name: str, block: Array, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    """Refuse a block that differs in kind from those before it."""
    if block.shape[1:] != shape:
        expected = str(("time", *shape)).replace("'", "")
        raise ValueError(f"{name} has shape {block.shape}, but this stream's is {expected}")
    if block.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError(f"{name} is complex, but this stream began with real values")


def block_start(index: int | None, expected: int) -> int:
    """Where a block starts: at `index`, which may jump ahead but never back."""
    if index is None or (type(index) is int and index == expected):
        return expected
    if (start := whole("index", index, least=0)) < expected:
        raise ValueError(f"index {start} goes backwards: the next sample is number {expected}")
    return start
