"""SIMD loads and stores, for C-contiguous arrays of float64, complex128 or int64.

`load(array, i, j, first)` reads `array[i, j, first : first + WIDTH]`, and `store` takes a value
after those. With `(first, count)` in place of `first` the move is masked: only `count` lanes are
touched. `load` then repeats the first in the other lanes, and `load_zeroed` puts 0 there.
`get(array, i, j)` and `put` move the cell `array[i, j]`; where that is a number, they move the
number. A real array keeps only the real part of a complex pack. Indices are never negative.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamreg._simd.debugging import check_span
from streamreg._simd.vectors import (
    DOUBLES,
    INT32,
    INT64,
    INTEGERS,
    WIDTH,
    broadcast,
    call_llvm,
    join,
    promote,
    shuffle,
    split,
)

_ALIGNMENT = 8  # that of one number: a pack may start anywhere in a row


class _Access:
    """The memory that one load or store touches, as a vector of numbers in their stored order."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        """`values` are the array and its indices, and `kinds` are their types."""
        # Code on packs is vectorised already. Unrolling its loops only makes it slow to compile.
        builder.function.attributes.add("optsize")
        kind = kinds[0]
        indices = _indices(context, builder, kinds[1:], values[1:])
        self._context = context
        self._builder = builder
        self._count = indices.pop() if len(indices) > kind.ndim else None
        if len(indices) < kind.ndim:
            indices.append(INT64(0))  # a cell starts its axis
        self._indices = indices
        array = context.make_array(kind)(context, builder, values[0])
        self._shape = cgutils.unpack_tuple(builder, array.shape)
        self.first = cgutils.get_item_pointer(context, builder, kind, array, indices)
        self.planes = promote(kind.dtype).planes
        self._integer = kind.dtype == types.int64
        self._scalar = INT64 if self._integer else ir.DoubleType()
        self._vector = ir.VectorType(self._scalar, WIDTH * self.planes)
        self._pointer = builder.bitcast(self.first, self._vector.as_pointer())

    def check(self, lanes: Any) -> None:
        """Bounds checks for `lanes` items along the last axis."""
        counts = [INT64(1)] * (len(self._indices) - 1) + [lanes]
        for index, count, length in zip(self._indices, counts, self._shape, strict=True):
            check_span(self._context, self._builder, index, count, length)

    def read(self, zeroed: bool) -> Any:
        builder = self._builder
        if self._count is None:
            stored = self._read_all()
        else:
            # Some processors have no masked moves, so a full pack goes the plain way.
            with builder.if_else(self._is_full(), likely=True) as (full, partial):
                with full:
                    unmasked = self._read_all(), builder.block
                with partial:
                    masked = self._read_masked(zeroed), builder.block
            stored = builder.phi(self._vector)
            stored.add_incoming(*unmasked)
            stored.add_incoming(*masked)
        return builder.sitofp(stored, DOUBLES) if self._integer else stored

    def write(self, vector: Any) -> None:
        builder = self._builder
        stored = builder.fptosi(vector, INTEGERS) if self._integer else vector
        if self._count is None:
            self._write_all(stored)
            return
        with builder.if_else(self._is_full(), likely=True) as (full, partial):
            with full:
                self._write_all(stored)
            with partial:
                self._write_masked(stored)

    def _read_all(self) -> Any:
        self.check(INT64(WIDTH))
        return self._builder.load(self._pointer, align=_ALIGNMENT)

    def _write_all(self, stored: Any) -> None:
        self.check(INT64(WIDTH))
        self._builder.store(stored, self._pointer, align=_ALIGNMENT)

    def _read_masked(self, zeroed: bool) -> Any:
        self.check(self._count)
        others = self._vector(None) if zeroed else self._repeat_first()
        arguments = self._pointer, INT32(_ALIGNMENT), self._mask(), others
        return call_llvm(self._builder, self._masked("load"), self._vector, *arguments)

    def _repeat_first(self) -> Any:
        builder = self._builder
        self.check(INT64(1))
        item = ir.VectorType(self._scalar, self.planes)
        first = builder.load(builder.bitcast(self._pointer, item.as_pointer()), align=_ALIGNMENT)
        return shuffle(builder, first, first, [*range(self.planes)] * WIDTH)

    def _write_masked(self, stored: Any) -> None:
        self.check(self._count)
        arguments = stored, self._pointer, INT32(_ALIGNMENT), self._mask()
        call_llvm(self._builder, self._masked("store"), ir.VoidType(), *arguments)

    def _masked(self, move: str) -> str:
        return f"masked.{move}.v{self._vector.count}{self._scalar.intrinsic_name}.p0"

    def _mask(self) -> Any:
        builder = self._builder
        lanes = INTEGERS(list(range(WIDTH)))
        wanted = builder.icmp_signed("<", lanes, broadcast(builder, self._count))
        each_part = [lane for lane in range(WIDTH) for _ in range(self.planes)]
        return shuffle(builder, wanted, wanted, each_part)

    def _is_full(self) -> Any:
        return self._builder.icmp_signed(">=", self._count, INT64(WIDTH))


def _indices(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """As 64-bit integers, with a last `(first, count)` spread out."""
    indices = []
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, types.BaseTuple):
            indices += _indices(context, builder, kind, cgutils.unpack_tuple(builder, value))
        else:
            indices.append(context.cast(builder, value, kind, types.intp))
    return indices


def _positions(planes: int, cell: bool) -> list[range]:
    """For each plane, where its lanes lie in memory: planar in a cell, interleaved in a row."""
    if cell:
        return [range(plane * WIDTH, (plane + 1) * WIDTH) for plane in range(planes)]
    return [range(plane, planes * WIDTH, planes) for plane in range(planes)]


def _choose(array: Any, indices: Any, cell: bool) -> str | None:
    """Whether these arguments move a "pack" or a "number". None makes numba refuse them."""
    if array.layout != "C":
        return None
    if array.ndim == len(indices) + cell:
        return "pack" if array.dtype in (types.float64, types.complex128, types.int64) else None
    return "number" if array.ndim == len(indices) else None


def _reader(cell: bool, zeroed: bool = False) -> Any:
    def access(context: Any, builder: Any, signature: Any, values: Any) -> _Access:
        arguments = cgutils.unpack_tuple(builder, values[0])
        return _Access(context, builder, signature.args[0].types, arguments)

    def read_pack(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = access(context, builder, signature, values)
        stored = memory.read(zeroed)
        positions = _positions(memory.planes, cell)
        return join(builder, [shuffle(builder, stored, stored, plane) for plane in positions])

    def read_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = access(context, builder, signature, values)
        memory.check(INT64(1))
        return builder.load(memory.first)

    def read(typing: Any, *kinds: Any) -> Any:
        array, *indices = kinds
        arguments = types.StarArgTuple.from_types(kinds)
        match _choose(array, indices, cell):
            case "pack":
                return promote(array.dtype)(arguments), read_pack
            case "number":
                return array.dtype(arguments), read_number
        return None

    return intrinsic(read)


def _writer(cell: bool) -> Any:
    def write_pack(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *kinds, value_kind = signature.args[0]
        *arguments, value = cgutils.unpack_tuple(builder, values[0])
        memory = _Access(context, builder, kinds, arguments)
        common = promote(kinds[0].dtype, value_kind)
        pack = context.cast(builder, value, value_kind, common)
        planes = split(context, builder, pack, common)[: memory.planes]
        positions = [position for plane in _positions(memory.planes, cell) for position in plane]
        stored_order = map(positions.index, range(len(positions)))
        memory.write(shuffle(builder, planes[0], planes[-1], stored_order))
        return context.get_dummy_value()

    def write_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *kinds, value_kind = signature.args[0]
        *arguments, value = cgutils.unpack_tuple(builder, values[0])
        memory = _Access(context, builder, kinds, arguments)
        memory.check(INT64(1))
        builder.store(context.cast(builder, value, value_kind, kinds[0].dtype), memory.first)
        return context.get_dummy_value()

    def write(typing: Any, *kinds: Any) -> Any:
        array, *indices, _ = kinds
        signature = types.none(types.StarArgTuple.from_types(kinds))
        match _choose(array, indices, cell):
            case "pack":
                return signature, write_pack
            case "number":
                return signature, write_number
        return None

    return intrinsic(write)


load = _reader(cell=False)
load_zeroed = _reader(cell=False, zeroed=True)
store = _writer(cell=False)
get = _reader(cell=True)
put = _writer(cell=True)
