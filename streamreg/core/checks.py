"""Checks of arguments, with messages that name the argument and what is wrong with it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import frames
from streamreg.core.common_settings import POSITIVE
from streamreg.core.settings import LARGEST_INDEX, NumberOrRule, Whole
from streamreg.core.types import Array

LARGEST_SAMPLE = 1e150
"""Anything larger marks a missing sample: its square could not be summed."""
_DOUBLE = frozenset([np.dtype(float), np.dtype(complex)])
_LOADERS = ("collect", "toarray")  # of a lazy frame, and of a sparse matrix


def whole(name: str, value: object, least: int = 1, most: int = LARGEST_INDEX) -> int:
    return Whole(least=least, most=most).checked(name, value)


def positive(name: str, value: object) -> float:
    return POSITIVE.checked(name, value)


def number_or_rule(name: str, value: object, rules: Collection[str]) -> float | str:
    return NumberOrRule(least=0, words=list(rules)).checked(name, value)


def numbers(name: str, values: ArrayLike, columns: Sequence[str] | None = None) -> Array:
    """The values in double precision, real or complex as given. Masked and null become NaN.

    A frame must have just these `columns`, if they are given, and they set the order.
    """
    if type(values) is np.ndarray and values.dtype in _DOUBLE:
        return values
    if (frame := frames.as_frame(values)) is not None:
        return frames.to_numbers(name, frame, columns)
    array = np.asanyarray(values)
    if (kind := array.dtype.kind) not in "biufc":
        raise ValueError(f"{name} must hold real or complex numbers, {_refusal(values)}")
    array = array.astype(complex if kind == "c" else float, copy=False)
    return array if type(array) is np.ndarray else np.asarray(np.ma.filled(array, np.nan))


def _refusal(values: Any) -> str:
    """What they are instead, and how to make numbers of them."""
    kind = type(values).__name__
    for method in _LOADERS:
        if callable(getattr(values, method, None)):
            return f"not a {kind}; call its .{method}() first"
    array = np.asanyarray(values)
    if array.ndim == 0 and array.dtype.kind == "O":
        return f"not a {kind}; pass an array, a list or a frame"
    if array.dtype.kind in "Mm":
        return f"not {array.dtype}; count them in some unit of time, as numbers"
    return f"not {array.dtype}; convert it with np.asarray(..., float), with NaN for no value"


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
