"""The latest part of one stream. Taking a block in costs the same whatever its size."""

from collections import deque
from collections.abc import Iterator
from threading import Lock

import numpy as np

from streamreg.core.types import Array
from streamreg_nodes.wire.messages import Block, Stream

# The first of these limits to be met holds.
_ROWS = {
    "samples": 2**17,
    "estimates": 2**13,
    "weights": 2**13,
    "covariance": 32,  # enough to find the one that the latest weights came from
}
_BLOCKS = 2000
_BYTES = 2**24


class Recent:
    def __init__(self, stream: Stream, most_bytes: int = _BYTES) -> None:
        self.stream = stream
        self._most_bytes = most_bytes
        self._lock = Lock()
        self._blocks: deque[tuple[Block, int, int]] = deque()
        self._count = 0
        self._bytes = 0

    def see(self, block: Block) -> None:
        if not (rows := len(block.arrays.get("index", block.arrays.get("samples", ())))):
            return
        if self.stream.type == "covariance" and "eigenvalues" not in block.arrays:
            block = block._replace(arrays=_eigenvalues(block.arrays))
        elif self.stream.type == "weights":
            block = block._replace(arrays=block.results())
        size = block.nbytes
        with self._lock:
            self._blocks.append((block, rows, size))
            self._count += rows
            self._bytes += size
            while (
                self._count - self._blocks[0][1] >= _ROWS[self.stream.type]
                or self._bytes - self._blocks[0][2] >= self._most_bytes
                or len(self._blocks) > _BLOCKS
            ):
                _, rows, size = self._blocks.popleft()
                self._count -= rows
                self._bytes -= size

    def blocks(self) -> list[Block]:
        with self._lock:
            return [block for block, _, _ in self._blocks]


def joined(blocks: list[Block], stream: Stream) -> Iterator[Block]:
    """As few blocks as hold the same rows."""
    runs: list[list[Block]] = []
    for block in blocks:
        if not (runs and _continues(runs[-1][-1], block, stream)):
            runs.append([])
        runs[-1].append(block)
    for run in runs:
        names = run[0].arrays
        yield Block(run[-1].stop, {n: np.concatenate([b.arrays[n] for b in run]) for n in names})


def _continues(earlier: Block, block: Block, stream: Stream) -> bool:
    if stream.type == "covariance" or block.arrays.keys() != earlier.arrays.keys():
        return False
    return stream.type != "samples" or block.start == earlier.stop


def _eigenvalues(report: dict[str, Array]) -> dict[str, Array]:
    values = report["S"] ** 2 / report["Vh"].shape[1] if "S" in report else np.empty(0)
    return {"index": report["index"], "status": report["status"], "eigenvalues": values}
