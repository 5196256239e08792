"""The numba types of packs, and what is done to each lane by itself."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    bound_function,
    infer_getattr,
    infer_global,
)
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr,
    models,
    register_model,
)

WIDTH = 16
"""Two of the widest registers: one alone would leave the processor waiting for each result."""

Pack: TypeAlias = Any
"""A pack or a number. Python never sees one."""

VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class PackType(types.Type):
    def __init__(self, name: str, planes: int) -> None:
        self.planes = planes
        super().__init__(name)

    def unify(self, context: Any, other: Any) -> Any:
        return widest(self, other)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if widest(self, other) == self else None


REAL = PackType("pack", 1)
COMPLEX = PackType("complex_pack", 2)
MASK = PackType("mask", 0)


@register_model(PackType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PackType) -> None:
        layouts = ir.VectorType(ir.IntType(1), WIDTH), VECTOR, ir.ArrayType(VECTOR, 2)
        super().__init__(manager, kind, layouts[kind.planes])


def _planes(kind: Any) -> int | None:
    if isinstance(kind, PackType):
        return kind.planes
    if isinstance(kind, types.Number):
        return 2 if isinstance(kind, types.Complex) else 1
    return 0 if isinstance(kind, types.Boolean) else None


def widest(*kinds: Any) -> Any:
    """The type of pack that can hold each of `kinds`, or None."""
    planes = {_planes(kind) for kind in kinds}
    if planes == {0}:
        return MASK
    return None if planes - {1, 2} else COMPLEX if 2 in planes else REAL


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Pick lanes, counting those of `second` after those of `first`."""
    order = list(lanes)
    picks = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, picks)


def splat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return shuffle(builder, first, empty, [0] * WIDTH)


def split(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """The real vector of a pack or a number, and the imaginary one if it has one."""
    if _planes(kind) == 2:
        if kind != COMPLEX:
            value = context.cast(builder, value, kind, types.complex128)
        parts = cgutils.unpack_tuple(builder, value, 2)
    elif isinstance(kind, types.Number):
        parts = [context.cast(builder, value, kind, types.float64)]
    else:
        parts = [value]
    return parts if isinstance(kind, PackType) else [splat(builder, part) for part in parts]


def join(builder: Any, parts: list[Any]) -> Any:
    return cgutils.pack_array(builder, parts) if len(parts) == 2 else parts[0]


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments)


@lower_cast(types.Number, PackType)
@lower_cast(types.Boolean, PackType)
@lower_cast(PackType, PackType)
def _widen(context: Any, builder: Any, source: Any, target: PackType, value: Any) -> Any:
    parts = split(context, builder, value, source)
    return join(builder, parts + [VECTOR(None)] * (target.planes - len(parts)))


def define(
    function: Any, arity: int, result: Callable[..., Any], build: Callable[..., list[Any]]
) -> None:
    """Extend `function` to packs. `build` takes the builder and each operand's vectors."""

    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            if len(kinds) == arity and any(isinstance(kind, PackType) for kind in kinds):
                return widest(*kinds) and (kind := result(*kinds)) and kind(*kinds)
            return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return join(builder, build(builder, *(split(context, builder, *each) for each in operands)))

    lower_builtin(function, PackType, *[types.Any] * (arity - 1))(lower)
    if arity == 2:
        lower_builtin(function, types.Number, PackType)(lower)
        lower_builtin(function, types.Boolean, PackType)(lower)


def _add(b: Any, x: list[Any], y: list[Any]) -> list[Any]:
    return [b.fadd(p, q) for p, q in zip(x, y, strict=False)] + x[len(y) :] + y[len(x) :]


def _negate(b: Any, x: list[Any]) -> list[Any]:
    return [b.fneg(part) for part in x]


def _multiply(b: Any, x: list[Any], y: list[Any]) -> list[Any]:
    if len(x) + len(y) < 4:
        return [b.fmul(p, q) for p in x for q in y]
    real = b.fsub(b.fmul(x[0], y[0]), b.fmul(x[1], y[1]))
    return [real, b.fadd(b.fmul(x[0], y[1]), b.fmul(x[1], y[0]))]


def _if_real(result: PackType) -> Callable[..., Any]:
    return lambda *kinds: result if widest(*kinds) == REAL else None


_function: Any
for _names, _build in {
    ("add", "iadd"): _add,
    ("sub", "isub"): lambda b, x, y: _add(b, x, _negate(b, y)),
    ("mul", "imul"): _multiply,
    ("and_", "iand"): lambda b, x, y: [b.and_(x[0], y[0])],
    ("or_", "ior"): lambda b, x, y: [b.or_(x[0], y[0])],
}.items():
    for _name in _names:
        define(getattr(operator, _name), 2, widest, _build)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    define(
        getattr(operator, _name), 2, _if_real(MASK),
        lambda b, x, y, sign=_sign: [b.fcmp_ordered(sign, x[0], y[0])],
    )  # fmt: skip
for _function, _sign in ((min, "<"), (max, ">")):
    define(
        _function, 2, _if_real(REAL),
        lambda b, x, y, sign=_sign: [b.select(b.fcmp_ordered(sign, y[0], x[0]), y[0], x[0])],
    )  # fmt: skip
for _function, _name in ((abs, "fabs"), (math.sqrt, "sqrt"), (math.floor, "floor")):
    define(
        _function, 1, _if_real(REAL),
        lambda b, x, name=_name: [call(b, f"{name}.v{WIDTH}f64", VECTOR, x[0])],
    )  # fmt: skip
define(operator.truediv, 2, _if_real(REAL), lambda b, x, y: [b.fdiv(x[0], y[0])])
define(operator.neg, 1, widest, _negate)
define(complex, 2, _if_real(COMPLEX), lambda b, x, y: x + y)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = PackType

    def generic_resolve(self, kind: PackType, name: str) -> Any:
        return REAL if name in ("real", "imag") else None

    @bound_function("pack.conjugate")
    def resolve_conjugate(self, kind: PackType, arguments: Any, keywords: Any) -> Any:
        return kind()


@lower_getattr(PackType, "real")
def _real(context: Any, builder: Any, kind: PackType, value: Any) -> Any:
    return split(context, builder, value, kind)[0]


@lower_getattr(PackType, "imag")
def _imaginary(context: Any, builder: Any, kind: PackType, value: Any) -> Any:
    return [*split(context, builder, value, kind), VECTOR(None)][1]


@lower_builtin("pack.conjugate", PackType)
def _conjugate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    real, *imaginary = split(context, builder, values[0], signature.args[0])
    return join(builder, [real, *_negate(builder, imaginary)])


@intrinsic
def packed(typing: Any, value: Any) -> Any:
    """A number in every lane."""
    return widest(value)(widest(value)), lambda context, builder, signature, values: values[0]


@intrinsic
def where(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if condition else otherwise`."""
    kind = widest(then, otherwise) if condition == MASK else typing.unify_types(then, otherwise)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if condition != MASK:
            return builder.select(*values)
        x, y = (split(context, builder, value, kind) for value in values[1:])
        return join(builder, [builder.select(values[0], *pair) for pair in zip(x, y, strict=True)])

    return kind(condition if condition == MASK else types.boolean, kind, kind), lower
