"""Parts of a kernel that are compiled and cached by themselves.

With every helper inlined, a long kernel is slow to compile and keeps its values on the stack.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, TypeVar

from llvmlite import binding
from numba import typeof, types
from numba._dispatcher import compute_fingerprint as fingerprint
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from streamreg._simd.cache import LINKERS, describe, short_hash
from streamreg._simd.jit import lean_kernel

_Result = TypeVar("_Result")
_NUMBERS = {int: types.intp, float: types.float64, bool: types.boolean}
_ENTRIES: dict[Any, Callable[..., Any]] = {}
_KERNELS: dict[Callable[..., Any], Any] = {}


def stage(source: Callable[..., _Result]) -> Callable[..., _Result]:
    """A function that kernels call without inlining it. It allocates nothing and returns no array.

    There is only ever one copy of it, so it gives the same bits whether compiled or loaded.
    Kernels' arguments are converted to the `int`, `float` or `bool` that they are annotated with.
    Python may call it too, as a `lean_kernel`.
    """
    compiled = lean_kernel(source)
    parameters = inspect.signature(source)

    @wraps(source)
    def function(*arguments: Any) -> Any:
        return compiled(*arguments)

    _KERNELS[function] = compiled
    declared = [_NUMBERS.get(each.annotation) for each in parameters.parameters.values()]

    @type_callable(function)
    def typer(context: Any) -> Any:
        def signature(*given: Any) -> Any:
            pairs = zip(declared, given, strict=True)
            return _link(function, tuple(fixed or types.unliteral(kind) for fixed, kind in pairs))

        vars(signature)["pysig"] = parameters
        return signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        result = signature.return_type
        kinds = signature.args
        llvm_type = convention.get_function_type(result, kinds)
        callee = cgutils.get_or_insert_function(builder.module, llvm_type, _symbol(function, kinds))
        status, value = convention.call_function(builder, callee, result, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return function


def entry(kernel: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel for arguments of just these types. It does not check them, which saves time."""
    key = kernel, *(getattr(each, "_numba_type_", None) or fingerprint(each) for each in examples)
    if key not in _ENTRIES:
        _ENTRIES[key] = kernel.compile(tuple(map(typeof, examples)))
    return _ENTRIES[key]


def _symbol(function: Callable[..., Any], kinds: tuple[Any, ...]) -> str:
    return f"{function.__module__}.{function.__name__}.{short_hash(*map(describe, kinds))}"


@cache
def _link(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Compile or load a stage, define its symbol, and return its signature."""
    kernel = _KERNELS[function]
    kernel.compile(kinds)
    compiled = kernel.overloads[kinds]
    symbol = _symbol(function, kinds)
    address = compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)
    binding.add_symbol(symbol, address)
    LINKERS[symbol] = partial(_link, function, kinds)
    return compiled.signature
