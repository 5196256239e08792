"""Operations on each lane by itself. Division, comparison and the functions need real packs."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    bound_function,
    infer_getattr,
    infer_global,
)
from numba.extending import intrinsic, lower_builtin, lower_getattr

from streamreg._simd.vectors import (
    COMPLEX,
    DOUBLES,
    MASK,
    REAL,
    WIDTH,
    ZEROS,
    PackType,
    Planes,
    call_llvm,
    join,
    promote,
    split,
)


def _extend(
    function: Any, arity: int, emit: Callable[..., Planes], real_to: PackType | None = None
) -> None:
    """Extend `function` to packs. `emit` takes the builder and each operand's planes.

    With `real_to`, the operands must be real and that is the result's type. Without, the result
    has the operands' common type.
    """

    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            if len(kinds) != arity or not any(isinstance(kind, PackType) for kind in kinds):
                return None
            common = promote(*kinds)
            if real_to is not None:
                return real_to(*kinds) if common == REAL else None
            return None if common is None else common(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = map(partial(split, context, builder), values, signature.args)
        return join(builder, emit(builder, *operands))

    if arity == 1:
        lower_builtin(function, PackType)(lower)
    else:
        lower_builtin(function, PackType, types.Any)(lower)
        lower_builtin(function, types.Number, PackType)(lower)
        lower_builtin(function, types.Boolean, PackType)(lower)


def _add(builder: Any, x: Planes, y: Planes) -> Planes:
    sums = list(map(builder.fadd, x, y))
    # If only one is complex, its imaginary part passes through.
    return sums + x[len(y) :] + y[len(x) :]


def _negate(builder: Any, x: Planes) -> Planes:
    return list(map(builder.fneg, x))


def _subtract(builder: Any, x: Planes, y: Planes) -> Planes:
    return _add(builder, x, _negate(builder, y))


def _multiply(builder: Any, x: Planes, y: Planes) -> Planes:
    if len(x) == 1 or len(y) == 1:
        return [builder.fmul(left, right) for left in x for right in y]
    real = builder.fsub(builder.fmul(x[0], y[0]), builder.fmul(x[1], y[1]))
    imaginary = builder.fadd(builder.fmul(x[0], y[1]), builder.fmul(x[1], y[0]))
    return [real, imaginary]


def _instruction(name: str, builder: Any, x: Planes, y: Planes) -> Planes:
    return [getattr(builder, name)(x[0], y[0])]


def _compare(relation: str, builder: Any, x: Planes, y: Planes) -> Planes:
    return [builder.fcmp_ordered(relation, x[0], y[0])]


def extreme(relation: str, builder: Any, x: Any, y: Any) -> Any:
    """Of two vectors, the minimum for "<" or the maximum for ">". As in Python, NaN gives `x`."""
    return builder.select(builder.fcmp_ordered(relation, y, x), y, x)


def _extreme(relation: str, builder: Any, x: Planes, y: Planes) -> Planes:
    return [extreme(relation, builder, x[0], y[0])]


def _function(name: str, builder: Any, x: Planes) -> Planes:
    return [call_llvm(builder, f"{name}.v{WIDTH}f64", DOUBLES, x[0])]


def _complex(builder: Any, real: Planes, imaginary: Planes) -> Planes:
    return [real[0], imaginary[0]]


_extend(operator.add, 2, _add)
_extend(operator.iadd, 2, _add)
_extend(operator.sub, 2, _subtract)
_extend(operator.isub, 2, _subtract)
_extend(operator.mul, 2, _multiply)
_extend(operator.imul, 2, _multiply)
_extend(operator.neg, 1, _negate)
_extend(operator.and_, 2, partial(_instruction, "and_"))
_extend(operator.iand, 2, partial(_instruction, "and_"))
_extend(operator.or_, 2, partial(_instruction, "or_"))
_extend(operator.ior, 2, partial(_instruction, "or_"))
_extend(operator.truediv, 2, partial(_instruction, "fdiv"), real_to=REAL)
_extend(operator.lt, 2, partial(_compare, "<"), real_to=MASK)
_extend(operator.le, 2, partial(_compare, "<="), real_to=MASK)
_extend(operator.gt, 2, partial(_compare, ">"), real_to=MASK)
_extend(operator.ge, 2, partial(_compare, ">="), real_to=MASK)
_extend(operator.eq, 2, partial(_compare, "=="), real_to=MASK)
_extend(min, 2, partial(_extreme, "<"), real_to=REAL)
_extend(max, 2, partial(_extreme, ">"), real_to=REAL)
_extend(abs, 1, partial(_function, "fabs"), real_to=REAL)
_extend(math.sqrt, 1, partial(_function, "sqrt"), real_to=REAL)
_extend(math.floor, 1, partial(_function, "floor"), real_to=REAL)
_extend(complex, 2, _complex, real_to=COMPLEX)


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
    return split(context, builder, value, kind)[1] if kind == COMPLEX else ZEROS


@lower_builtin("pack.conjugate", PackType)
def _conjugate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    real, *imaginary = split(context, builder, values[0], signature.args[0])
    return join(builder, [real, *_negate(builder, imaginary)])


@intrinsic
def packed(typing: Any, value: Any) -> Any:
    """A number, broadcast to every lane."""
    kind = promote(value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[0]  # numba has cast it to fit the signature

    return kind(kind), lower


@intrinsic
def where(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if condition else otherwise`."""

    def select(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(*values)

    def blend(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask, *choices = values
        planes = [split(context, builder, choice, signature.return_type) for choice in choices]
        return join(builder, list(map(partial(builder.select, mask), *planes)))

    if condition == MASK:
        kind = promote(then, otherwise)
        return kind(MASK, kind, kind), blend
    kind = typing.unify_types(then, otherwise)
    return kind(types.boolean, kind, kind), select
