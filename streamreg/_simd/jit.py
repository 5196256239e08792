"""Compiling with numba. Python calls *kernels*, which are cached on disk. They call *helpers*.

A restarted node must give the same bits. A callee left out of line exists in copies that round
differently, and which one runs depends on whether numba compiled or loaded it. So whatever a kernel
calls is inlined.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import event
from numpy.typing import NDArray

from streamreg._simd.cache import KernelCache
from streamreg._simd.lowering import HelperCompiler, KernelCompiler

Array: TypeAlias = NDArray[Any]
_Fields = TypeVar("_Fields", bound=tuple[Any, ...])
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(function: _Function, **options: Any) -> Any:
    # No "nnan" or "ninf": kernels test for missing samples.
    fastmath = {"contract", "nsz", *getattr(function, "fastmath", ())}
    jit = numba.njit(error_model="numpy", no_cfunc_wrapper=True, fastmath=fastmath, **options)
    return jit(function)


def _cached(function: _Function, **options: Any) -> _Function:
    compiled = _compiled(function, nogil=True, pipeline_class=KernelCompiler, **options)
    compiled._cache = KernelCache(function)
    _accept_plain_tuples(compiled)
    return cast(_Function, compiled)


def _accept_plain_tuples(dispatcher: Any) -> None:
    """Let a plain tuple stand for the named tuple that a parameter is annotated with."""
    compile_exactly = dispatcher.compile
    aliases = {}

    def compile_named(given: tuple[Any, ...]) -> Any:
        if given not in aliases:
            parameters = inspect.signature(dispatcher.py_func).parameters.values()
            kinds = tuple(map(_named, given, (each.annotation for each in parameters)))
            aliases[given] = compile_exactly(kinds)
            if kinds != given:
                # Both kinds of tuple are converted alike, so one entry point serves both.
                dispatcher._insert([kind._code for kind in given], aliases[given], False)
        return aliases[given]

    dispatcher.compile = compile_named


def _named(kind: Any, annotation: Any) -> Any:
    if not (isinstance(kind, types.BaseAnonymousTuple) and hasattr(annotation, "_fields")):
        return kind
    if len(kind) != len(annotation._fields):
        wanted = f"{annotation.__name__} has {len(annotation._fields)} fields"
        raise TypeError(f"{wanted}, but the tuple given has {len(kind)}")
    members = map(_named, kind, map(annotation.__annotations__.get, annotation._fields))
    return types.BaseTuple.from_types(list(members), annotation)


def _inlined(function: _Function, allocates: bool) -> _Function:
    compiled = _compiled(
        function,
        pipeline_class=HelperCompiler,
        no_cpython_wrapper=True,
        forceinline=True,
        _nrt=allocates,
    )
    # numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template(
        tuple(map(types.unliteral, kinds)), named
    )
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """For Python alone to call."""
    return _cached(function)


def lean_kernel(function: _Function) -> Callable[..., Any]:
    """A `kernel` that allocates nothing, so that its arrays need no reference counting."""
    return _cached(function, forceinline=False, _nrt=False)


def shared_kernel(function: _Function) -> _Function:
    """A `kernel` that others call too. It takes twice as long to compile."""
    return _cached(function, forceinline=True, _nrt=True)


def helper(function: _Function) -> _Function:
    """For kernels alone to call. It is inlined."""
    return _inlined(function, allocates=True)


def bare(function: _Function) -> _Function:
    """A `helper` that allocates nothing, for loops too short to afford reference counting."""
    return _inlined(function, allocates=False)


def summing(function: _Function) -> _Function:
    """Under any of the above: let the compiler reassociate sums, so that reductions vectorise.

    A loop that sums must not also store. It would then vectorise only when its arrays happen to lie
    far enough apart, and its rounding would vary from run to run.
    """
    vars(function)["fastmath"] = {"reassoc"}
    return function


def plain(fields: _Fields) -> _Fields:
    """A named tuple as a plain one, whose type numba finds sooner. The kernel sees the names."""
    return fields[:]  # type: ignore[return-value]


def bind(compiled: Callable[..., _Result], *arguments: Any) -> Callable[[], _Result]:
    """A kernel with all its arguments, so that their types are found once and not at each call."""
    entry_point = cast(Any, compiled).compile(tuple(map(numba.typeof, arguments)))
    return partial(entry_point, *arguments)


def on_compile(notify: Callable[[], None]) -> None:
    """Call `notify` whenever numba starts to compile a function that was not in the cache."""

    class Listener(event.Listener):
        def on_start(self, started: Any) -> None:
            notify()

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Listener())


unsigned: Any = np.uint64
"""For loop bounds: an index that cannot be negative needs no check, so its loop vectorises."""


@bare
def abs2(value: Any) -> Any:
    """The squared magnitude."""
    return value.real * value.real + value.imag * value.imag


@bare
@summing
def dot(weights: Any, values: Any) -> Any:
    """`Σ weights × values`, over the length of `weights`."""
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k]
    return total
