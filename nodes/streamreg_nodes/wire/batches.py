"""Many small blocks in one message, which costs far less than a message each.

The blocks come out as they went in, so how they happened to be batched changes no result.
"""

from operator import attrgetter

import numpy as np

from streamreg_nodes.wire import codec
from streamreg_nodes.wire.messages import Block

_LARGEST_BYTES = 2**19  # A larger block is better sent as it lies.
_FORM = attrgetter("dtype", "shape")


class Batcher:
    """Copies each block at once, while it is in the cache, so that its memory serves the next."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[object, ...], int] = {}
        self._layouts: list[codec.Layout] = []
        self._parts: list[bytes] = []
        self.blocks: list[tuple[int, int]] = []
        """Each one's stop, and the number of its layout."""
        self.nbytes = 0

    def add(self, block: Block) -> bool:
        """False if the block needs a message of its own."""
        stop, arrays, last, restart = block
        if last or restart:
            return False
        values = arrays.values()
        form = (*arrays, *map(_FORM, values))
        if (number := self._numbers.get(form)) is None:
            layout = codec.layout_of(arrays)
            if layout is None or block.nbytes > _LARGEST_BYTES:
                return False
            number = self._numbers[form] = len(self._layouts)
            self._layouts.append(layout)
        try:
            part = b"".join(values)  # type: ignore[arg-type]
        except TypeError:
            part = b"".join(map(np.ndarray.tobytes, values))
        self._parts.append(part)
        self.blocks.append((stop, number))
        self.nbytes += len(part)
        return True

    def clear(self) -> None:
        """A sole layout is kept, since the next blocks will most likely have it too."""
        if len(self._layouts) > 1:
            self._numbers = {}
            self._layouts = []
        self._parts = []
        self.blocks = []
        self.nbytes = 0

    def encode(self, sequence: int) -> codec.Frames:
        return codec.encode_batch(sequence, self._layouts, self.blocks, b"".join(self._parts))
