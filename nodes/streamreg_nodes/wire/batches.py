"""Many small blocks in one message, which costs far less than a message each.

The blocks come out as they went in, so how they happened to be batched changes no result.
"""

from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise, repeat
from typing import NamedTuple

import numpy as np

from streamreg_nodes.wire.messages import Block


class Cuts(NamedTuple):
    """Where to cut joined blocks apart."""

    stops: list[int]
    lengths: list[list[int]]
    """For each array, its rows in each block."""


def joined(blocks: list[Block]) -> Iterator[tuple[Block, Cuts | None]]:
    """Runs of blocks with like arrays, each as one block. A block on its own has no cuts."""
    for _, alike in groupby(blocks, _likeness):
        run = list(alike)
        if len(run) > 1 and (whole := _join(run)):
            yield whole
        else:
            yield from zip(run, repeat(None))


def _likeness(block: Block) -> object:
    return object() if block.last or block.restart else tuple(block.arrays)


def _join(run: list[Block]) -> tuple[Block, Cuts] | None:
    columns = list(zip(*[block.arrays.values() for block in run], strict=True))
    try:
        arrays = [np.concatenate(column, casting="no") for column in columns]
    except (ValueError, TypeError):  # Their rows differ in shape or type.
        return None
    cuts = Cuts([block.stop for block in run], [list(map(len, column)) for column in columns])
    return Block(run[-1].stop, dict(zip(run[0].arrays, arrays, strict=True))), cuts


def parted(block: Block, cuts: Cuts) -> list[Block]:
    columns = []
    for array, lengths in zip(block.arrays.values(), cuts.lengths, strict=True):
        if sum(lengths) != len(array) or min(lengths) < 0:
            raise ValueError("its cuts do not fit its arrays")
        columns.append([array[a:b] for a, b in pairwise(accumulate(lengths, initial=0))])
    names = list(block.arrays)
    return [
        Block(stop, dict(zip(names, parts)))  # noqa: B905  (a keyword would double the cost)
        for stop, *parts in zip(cuts.stops, *columns, strict=True)
    ]
