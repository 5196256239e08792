"""A loop over the packs of a row: `for k in packs(start, stop)`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from streamreg._simd.vectors import WIDTH


class _Starts(types.SimpleIteratorType):
    pass


_STARTS = _Starts("pack_starts", types.intp)


@register_model(_Starts)
class _Model(models.StructModel):
    def __init__(self, manager: Any, starts: Any) -> None:
        members = [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)]
        super().__init__(manager, starts, members)


@intrinsic
def packs(typing: Any, start: Any, stop: Any) -> Any:
    """The multiples of `WIDTH` at which the packs start that cover columns `start` to `stop`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = context.make_helper(builder, _STARTS)
        first = builder.and_(values[0], values[0].type(-WIDTH))
        starts.next = cgutils.alloca_once_value(builder, first)
        starts.stop = values[1]
        return starts._getvalue()

    return _STARTS(types.intp, types.intp), lower


@lower_builtin("iternext", _STARTS)
@iternext_impl(RefType.UNTRACKED)
def _next_start(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    starts = context.make_helper(builder, _STARTS, values[0])
    here = builder.load(starts.next)
    result.set_valid(builder.icmp_signed("<", here, starts.stop))
    result.yield_(here)
    # Empty assembly hides the count of steps, so that these short loops are not unrolled.
    hide = ir.FunctionType(here.type, [here.type])
    after = builder.asm(hide, "", "=r,0", [builder.add(here, here.type(WIDTH))], False)
    after.attributes.add("readnone")
    after.attributes.add("nounwind")
    builder.store(after, starts.next)
