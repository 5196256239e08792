"""The numba types of packs and masks, and the LLVM vectors that they are made of.

A real pack is one vector of doubles, a complex pack is two (its planes), and a mask is a vector of
bits. Here and in the operations, `kind` is a numba type and `builder` emits LLVM instructions.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

WIDTH = 16
"""Lanes in a pack. Two AVX-512 registers, so that one's latency is hidden behind the other's."""

Pack: TypeAlias = Any
"""A pack or a number. Python never sees a pack."""
Planes: TypeAlias = list[Any]
"""A value's LLVM vectors: the real parts and, if it is complex, the imaginary parts."""

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(INT64, WIDTH)
ZEROS = DOUBLES(None)


class PackType(types.Type):
    def __init__(self, name: str, planes: int) -> None:
        self.planes = planes
        super().__init__(name)

    def unify(self, context: Any, other: Any) -> Any:
        return promote(self, other)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if promote(self, other) == self else None


MASK = PackType("mask", 0)
REAL = PackType("pack", 1)
COMPLEX = PackType("complex_pack", 2)

_LLVM_TYPES = {
    MASK: ir.VectorType(ir.IntType(1), WIDTH),
    REAL: DOUBLES,
    COMPLEX: ir.ArrayType(DOUBLES, 2),
}


@register_model(PackType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PackType) -> None:
        super().__init__(manager, kind, _LLVM_TYPES[kind])


def _pack_type(kind: Any) -> PackType | None:
    if isinstance(kind, PackType):
        return kind
    if isinstance(kind, types.Number):
        return COMPLEX if isinstance(kind, types.Complex) else REAL
    return MASK if isinstance(kind, types.Boolean) else None


def promote(*kinds: Any) -> Any:
    """The type of pack that can hold each of `kinds`, or None."""
    found = {_pack_type(kind) for kind in kinds}
    if found == {REAL, COMPLEX}:
        return COMPLEX
    return found.pop() if len(found) == 1 else None


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Pick lanes, counting those of `second` after those of `first`."""
    order = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))


def broadcast(builder: Any, scalar: Any) -> Any:
    undefined = ir.VectorType(scalar.type, WIDTH)(ir.Undefined)
    in_first_lane = builder.insert_element(undefined, scalar, INT32(0))
    return shuffle(builder, in_first_lane, undefined, [0] * WIDTH)


def split(context: Any, builder: Any, value: Any, kind: Any) -> Planes:
    """The planes of a pack, or of a number that is broadcast."""
    if isinstance(kind, PackType):
        return cgutils.unpack_tuple(builder, value, 2) if kind == COMPLEX else [value]
    if isinstance(kind, types.Complex):
        value = context.cast(builder, value, kind, types.complex128)
        return [broadcast(builder, part) for part in cgutils.unpack_tuple(builder, value, 2)]
    if isinstance(kind, types.Number):
        value = context.cast(builder, value, kind, types.float64)
    return [broadcast(builder, value)]


def join(builder: Any, planes: Planes) -> Any:
    """The pack that has these planes."""
    return cgutils.pack_array(builder, planes) if len(planes) == 2 else planes[0]


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsic functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments)


@lower_cast(types.Number, PackType)
@lower_cast(types.Boolean, PackType)
@lower_cast(PackType, PackType)
def _cast(context: Any, builder: Any, source: Any, target: PackType, value: Any) -> Any:
    planes = split(context, builder, value, source)
    if len(planes) < target.planes:
        planes.append(ZEROS)
    return join(builder, planes)
