"""How kernels are compiled.

Hot loops run over *lanes*: independent problems laid side by side on an array's last axis, so that
the compiler can put one lane in each slot of a vector register.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # No "nnan" or "ninf": kernels test for missing samples.
    "fastmath": {"contract", "nsz"},
    # A callee left out of line exists in copies that round differently, and which one runs depends
    # on whether numba compiled or loaded it. A restarted node must give the same bits.
    "forceinline": True,
}
_SUM_OPTIONS = {**_OPTIONS, "fastmath": {"contract", "nsz", "reassoc"}}


def _cached(function: _Function, options: dict[str, Any]) -> _Function:
    compiled = numba.njit(nogil=True, **options)(function)
    # With nowhere to write, as in a read-only container, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, and cache it on disk."""
    return _cached(function, _OPTIONS)


def entry(function: _Function) -> Callable[..., Any]:
    """A `kernel` that no other calls, and that therefore compiles in half the time."""
    return _cached(function, {**_OPTIONS, "forceinline": False})


def lean_entry(function: _Function) -> Callable[..., Any]:
    """An `entry` that allocates nothing: its slices then cost no reference counting."""
    return _cached(function, {**_OPTIONS, "forceinline": False, "_nrt": False})


def summing_kernel(function: _Function) -> _Function:
    """Like `kernel`, with leave to reorder sums so that reductions vectorise.

    A loop that sums must not also store. It would then vectorise only when its arrays happen to lie
    far enough apart, and its rounding would vary from run to run.
    """
    return _cached(function, _SUM_OPTIONS)


def lean_kernel(function: _Function) -> _Function:
    """Like `kernel`, for one that allocates nothing: its slices then cost no reference counting."""
    return _cached(function, {**_OPTIONS, "_nrt": False})


def _uncached(function: _Function, **options: Any) -> _Function:
    compiled = numba.njit(no_cpython_wrapper=True, **options)(function)
    # numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template(
        tuple(map(numba.types.unliteral, kinds)), named
    )
    return cast(_Function, compiled)


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    return _uncached(function, **_OPTIONS)


def bare(function: _Function) -> _Function:
    """A `helper` that never allocates, for loops too short to afford counting references."""
    return _uncached(function, _nrt=False, **_OPTIONS)


def bare_sum(function: _Function) -> _Function:
    """Like `bare`, with leave to reorder sums."""
    return _uncached(function, _nrt=False, **_SUM_OPTIONS)


def allocating(function: _Function) -> _Function:
    """A `helper` that may allocate even under a lean or bare caller, whose ban it would inherit."""
    return _uncached(function, _nrt=True, **_OPTIONS)


unsigned: Any = np.uint64
"""For loop bounds: an index that cannot be negative needs no check, so its loop vectorises."""


@helper
def abs2(value: Any) -> Any:
    return value.real * value.real + value.imag * value.imag
