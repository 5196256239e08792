"""Helpers of a `lean_kernel`, for loops so short that counting references would dominate.

Bare code cannot allocate. numba hands that restriction down to whatever such code calls, except
to a function marked `allocating`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from streamreg._jit import _OPTIONS, _SUM_OPTIONS

_Function = TypeVar("_Function", bound=Callable[..., Any])

unsigned: Any = np.uint64
"""For loop bounds: an index that cannot be negative needs no check, so its loop vectorises."""


def bare(function: _Function) -> _Function:
    return cast(_Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """Like `bare`, where a call would cost more than the work: arrays are passed field by field."""
    compile_ = numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)
    return cast(_Function, compile_(function))


def bare_sum(function: _Function) -> _Function:
    """Like `bare`, with leave to reorder sums."""
    compile_ = numba.njit(no_cpython_wrapper=True, _nrt=False, **_SUM_OPTIONS)
    return cast(_Function, compile_(function))


def allocating(function: _Function) -> _Function:
    return cast(_Function, numba.njit(no_cpython_wrapper=True, _nrt=True, **_OPTIONS)(function))
