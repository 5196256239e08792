"""Moving packs between arrays and registers. As elsewhere in kernels, no bounds are checked.

`load(array, i, j, first)` reads `array[i, j, first : first + WIDTH]`, and `store` takes a value
after those. With `(first, count)` in place of `first`, only that many lanes are touched, and the
others read as the first. `get(array, i, j)` and `put` move the cell `array[i, j]`; where that is
a number, they move the number. A real array keeps only the real part of a complex pack.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamreg._simd.arithmetic import (
    INTEGERS,
    VECTOR,
    WIDTH,
    call,
    join,
    shuffle,
    splat,
    split,
    widest,
)

_INDEX = ir.IntType(64)


class _Place:
    """Some lanes of an array, as raw numbers in their order in memory."""

    def __init__(self, context: Any, builder: Any, kinds: list[Any], values: list[Any]) -> None:
        # Code on packs is vectorised already. Unrolling its loops only makes it slow to compile.
        builder.function.attributes.add("optsize")
        array = kinds[0]
        self._builder = builder
        self._count = None
        if isinstance(kinds[-1], types.BaseTuple):
            kinds = [*kinds[:-1], *kinds[-1]]
            values = [*values[:-1], *cgutils.unpack_tuple(builder, values[-1])]
        indices = [
            context.cast(builder, value, kind, types.intp)
            for value, kind in zip(values[1:], kinds[1:], strict=True)
        ]
        if len(indices) > array.ndim:
            self._count = indices.pop()
        indices += [_INDEX(0)] * (array.ndim - len(indices))
        held = context.make_array(array)(context, builder, values[0])
        self.first = cgutils.get_item_pointer(
            context, builder, array, held, indices, wraparound=False
        )
        self.planes = widest(array.dtype).planes
        self.whole = array.dtype == types.int64
        self._number = _INDEX if self.whole else ir.DoubleType()
        self._vector = ir.VectorType(self._number, WIDTH * self.planes)
        self._name = f"v{self._vector.count}{'i64' if self.whole else 'f64'}.p0"
        self._pointer = builder.bitcast(self.first, self._vector.as_pointer())

    def _mask(self) -> Any:
        wanted = self._builder.icmp_signed(
            "<", INTEGERS(list(range(WIDTH))), splat(self._builder, self._count)
        )
        return shuffle(self._builder, wanted, wanted, sorted([*range(WIDTH)] * self.planes))

    def _is_full(self) -> Any:
        return self._builder.icmp_signed(">=", self._count, _INDEX(WIDTH))

    def read(self) -> Any:
        b = self._builder
        if self._count is None:
            return b.load(self._pointer, align=8)
        # Some processors have no masked moves, so a full pack goes the plain way.
        with b.if_else(self._is_full(), likely=True) as (full, partial):
            with full:
                plain = b.load(self._pointer, align=8), b.block
            with partial:
                first = ir.VectorType(self._number, self.planes).as_pointer()
                first = b.load(b.bitcast(self._pointer, first), align=8)
                rest = shuffle(b, first, first, [*range(self.planes)] * WIDTH)
                arguments = self._pointer, ir.IntType(32)(8), self._mask(), rest
                masked = call(b, f"masked.load.{self._name}", self._vector, *arguments), b.block
        either = b.phi(self._vector)
        either.add_incoming(*plain)
        either.add_incoming(*masked)
        return either

    def write(self, raw: Any) -> None:
        b = self._builder
        if self._count is None:
            b.store(raw, self._pointer, align=8)
            return
        with b.if_else(self._is_full(), likely=True) as (full, partial):
            with full:
                b.store(raw, self._pointer, align=8)
            with partial:
                arguments = raw, self._pointer, ir.IntType(32)(8), self._mask()
                call(b, f"masked.store.{self._name}", ir.VoidType(), *arguments)


def _order(planes: int, cell: bool) -> list[list[int]]:
    """For each plane, where its lanes lie in memory."""
    if cell:
        return [list(range(plane * WIDTH, (plane + 1) * WIDTH)) for plane in range(planes)]
    return [list(range(plane, planes * WIDTH, planes)) for plane in range(planes)]


def _fits(array: Any, indices: int, cell: bool) -> bool:
    return array.layout == "C" and array.ndim == indices + cell


def _reader(cell: bool) -> Any:
    def read(typing: Any, *arguments: Any) -> Any:
        array = arguments[0]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            place = _Place(context, builder, list(arguments), given)
            raw = builder.sitofp(place.read(), VECTOR) if place.whole else place.read()
            parts = [shuffle(builder, raw, raw, lanes) for lanes in _order(place.planes, cell)]
            return join(builder, parts)

        def lower_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            return builder.load(_Place(context, builder, list(arguments), given).first)

        given = types.StarArgTuple.from_types(arguments)
        if _fits(array, len(arguments) - 1, cell):
            return widest(array.dtype)(given), lower
        return (
            (array.dtype(given), lower_number) if _fits(array, len(arguments) - 1, False) else None
        )

    return intrinsic(read)


def _writer(cell: bool) -> Any:
    def write(typing: Any, *arguments: Any) -> Any:
        array = arguments[0]
        wide = widest(arguments[0].dtype, arguments[-1])

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            *given, value = cgutils.unpack_tuple(builder, values[0])
            place = _Place(context, builder, list(arguments[:-1]), given)
            value = context.cast(builder, value, arguments[-1], wide)
            parts = split(context, builder, value, wide)[: place.planes]
            flat = [spot for lanes in _order(place.planes, cell) for spot in lanes]
            raw = shuffle(builder, parts[0], parts[-1], map(flat.index, range(len(flat))))
            place.write(builder.fptosi(raw, INTEGERS) if place.whole else raw)
            return context.get_dummy_value()

        def lower_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            *given, value = cgutils.unpack_tuple(builder, values[0])
            first = _Place(context, builder, list(arguments[:-1]), given).first
            builder.store(context.cast(builder, value, arguments[-1], array.dtype), first)
            return context.get_dummy_value()

        signature = types.none(types.StarArgTuple.from_types(arguments))
        if _fits(array, len(arguments) - 2, cell):
            return signature, lower
        return (signature, lower_number) if _fits(array, len(arguments) - 2, False) else None

    return intrinsic(write)


load = _reader(False)
store = _writer(False)
get = _reader(True)
put = _writer(True)
