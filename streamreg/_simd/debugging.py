"""Bounds checks for kernels, under `NUMBA_BOUNDSCHECK=1`.

numba then checks subscripts. This extends that to packs, and makes the `IndexError` name its line.
"""

import inspect
from typing import Any

import numba
from numba.core import cgutils
from numba.core.lowering import Lower

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "streamreg's kernels use SIMD instructions, so they cannot run as plain Python. "
        "Unset NUMBA_DISABLE_JIT. To debug a kernel, set NUMBA_BOUNDSCHECK=1: "
        "an access out of bounds then raises an IndexError that names its line."
    )


def check_span(context: Any, builder: Any, first: Any, count: Any, length: Any) -> None:
    """If bounds are checked, raise unless `count` items from `first` lie within `length`."""
    if not context.enable_boundscheck:
        return
    before = builder.icmp_signed("<", first, first.type(0))
    beyond = builder.icmp_signed(">", first, builder.sub(length, count))
    any_items = builder.icmp_signed(">", count, count.type(0))
    with cgutils.if_unlikely(builder, builder.and_(any_items, builder.or_(before, beyond))):
        message = f"index out of bounds in {_line_being_compiled()}"
        context.call_conv.return_user_exc(builder, IndexError, (message,))


def _line_being_compiled() -> str:
    """numba does not pass an operation its line, so this looks up the stack for it."""
    frame = inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self")
        if isinstance(caller, Lower):
            return f"{caller.fndesc.qualname}, at {caller.loc.filename}:{caller.loc.line}"
        frame = frame.f_back
    return "a kernel"


def _check_subscript(context: Any, builder: Any, index: Any, length: Any, axis: Any = None) -> None:
    check_span(context, builder, index, index.type(1), length)


if numba.config.BOUNDSCHECK:
    cgutils.do_boundscheck = _check_subscript
