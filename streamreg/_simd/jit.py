"""Compiling with numba. Python calls *kernels*, which are cached on disk. They call *helpers*.

A restarted node must give the same bits. A callee left out of line exists in copies that round
differently, and which one runs depends on whether numba compiled or loaded it. So whatever a kernel
calls is inlined.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(function: _Function, **options: Any) -> Any:
    # No "nnan" or "ninf": kernels test for missing samples.
    fastmath = {"contract", "nsz", *getattr(function, "fastmath", ())}
    jit = numba.njit(error_model="numpy", no_cfunc_wrapper=True, fastmath=fastmath, **options)
    return jit(function)


def _cached(function: _Function, **options: Any) -> _Function:
    compiled = _compiled(function, nogil=True, **options)
    # With nowhere to write, as in a read-only container, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(_Function, compiled)


def _inlined(function: _Function, allocates: bool) -> _Function:
    compiled = _compiled(function, no_cpython_wrapper=True, forceinline=True, _nrt=allocates)
    # numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """For Python alone to call."""
    return _cached(function)


def lean_kernel(function: _Function) -> Callable[..., Any]:
    """A `kernel` that allocates nothing, so that its arrays need no counting of references."""
    return _cached(function, _nrt=False)


def shared_kernel(function: _Function) -> _Function:
    """A `kernel` that others call too. It takes twice as long to compile."""
    return _cached(function, forceinline=True, _nrt=True)


def helper(function: _Function) -> _Function:
    return _inlined(function, allocates=True)


def bare(function: _Function) -> _Function:
    """A `helper` that allocates nothing, for loops too short to afford counting references."""
    return _inlined(function, allocates=False)


def summing(function: _Function) -> _Function:
    """Under any of the above: leave to reorder sums, so that reductions vectorise.

    A loop that sums must not also store. It would then vectorise only when its arrays happen to lie
    far enough apart, and its rounding would vary from run to run.
    """
    vars(function)["fastmath"] = {"reassoc"}
    return function


unsigned: Any = np.uint64
"""For loop bounds: an index that cannot be negative needs no check, so its loop vectorises."""


@bare
def abs2(value: Any) -> Any:
    return value.real * value.real + value.imag * value.imag


@bare
@summing
def dot(weights: Any, values: Any) -> Any:
    """Over the length of `weights`."""
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k]
    return total
