"""How kernels are compiled.

Hot loops run over *lanes*: independent problems laid side by side on an array's last axis, so that
the compiler can put one lane in each slot of a vector register.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No "nnan" or "ninf": kernels test for missing samples.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_SUM_OPTIONS = {**_OPTIONS, "fastmath": {"contract", "nsz", "reassoc"}}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and cache it on disk."""
    return cast(_Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def summing_kernel(function: _Function) -> _Function:
    """Like `kernel`, with leave to reorder sums so that reductions vectorise."""
    return cast(_Function, numba.njit(cache=True, nogil=True, **_SUM_OPTIONS)(function))


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    return cast(_Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


@helper
def abs2(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag
