"""What is done across the lanes of a pack. `pack[lane]` reads one of them."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from streamreg._simd.arithmetic import MASK, VECTOR, WIDTH, PackType, join, shuffle, split, widest

_STEPS = [2**power for power in range(WIDTH.bit_length() - 1)]


def _number(context: Any, builder: Any, parts: list[Any], lane: Any) -> Any:
    numbers = [builder.extract_element(part, lane) for part in parts]
    if len(numbers) == 1:
        return numbers[0]
    joined = context.make_complex(builder, types.complex128)
    joined.real, joined.imag = numbers
    return joined._getvalue()


def _number_type(kind: PackType) -> Any:
    return (types.boolean, types.float64, types.complex128)[kind.planes]


@infer_global(operator.getitem)
class _Subscript(AbstractTemplate):
    def generic(self, kinds: Any, keywords: Any) -> Any:
        if not isinstance(kinds[0], PackType):
            return None
        return _number_type(kinds[0])(kinds[0], types.intp)


@lower_builtin(operator.getitem, PackType, types.intp)
def _lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _number(
        context, builder, split(context, builder, values[0], signature.args[0]), values[1]
    )


@intrinsic
def some(typing: Any, mask: Any) -> Any:
    """Whether a condition holds in any lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if mask != MASK:
            return values[0]
        bits = builder.bitcast(values[0], ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), lower


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(typing: Any, pack: Any) -> Any:
        def halve(builder: Any, part: Any) -> Any:
            for step in reversed(_STEPS):
                halves = range(step), range(step, 2 * step)
                part = combine(builder, *(shuffle(builder, part, part, half) for half in halves))
            return part

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            parts = [halve(builder, part) for part in split(context, builder, values[0], pack)]
            return _number(context, builder, parts, ir.IntType(32)(0))

        return _number_type(widest(pack))(pack), lower

    return intrinsic(reduce)


def _scan(combine: Callable[..., Any]) -> Any:
    def scan(typing: Any, pack: Any) -> Any:
        def double(builder: Any, part: Any) -> Any:
            for step in _STEPS:
                earlier = shuffle(
                    builder, VECTOR(None), part, range(WIDTH - step, 2 * WIDTH - step)
                )
                part = combine(builder, part, earlier)
            return part

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            parts = split(context, builder, values[0], pack)
            return join(builder, [double(builder, part) for part in parts])

        return pack(pack), lower

    return intrinsic(scan)


def _sum(builder: Any, x: Any, y: Any) -> Any:
    return builder.fadd(x, y)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(sign, y, x), y, x)


total = _reduction(_sum)
least = _reduction(_extreme("<"))
greatest = _reduction(_extreme(">"))
running_total, running_peak = _scan(_sum), _scan(_extreme(">"))
"""Each lane takes in those before it. The peak starts from 0."""
