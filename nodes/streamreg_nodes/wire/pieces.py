"""A message with large frames, cut into small ones for a network.

ZeroMQ takes a connection for dead unless a whole frame comes every few seconds, and a large frame
on a slow link takes longer.
"""

from itertools import islice

import msgpack
import numpy as np

from streamreg_nodes.errors import WireError
from streamreg_nodes.wire.codec import Frames

MARK = b"pieces"
"""The first frame of such a message. The second lists how many pieces each frame became."""


def cut(frames: Frames, largest: int) -> Frames:
    wholes = [np.frombuffer(frame, np.uint8) for frame in frames]
    if all(len(whole) <= largest for whole in wholes):
        return frames
    groups = [
        [whole[at : at + largest] for at in range(0, len(whole), largest)] for whole in wholes
    ]
    counts = msgpack.packb(list(map(len, groups)))
    return [MARK, counts, *(piece for group in groups for piece in group)]


def join(frames: Frames) -> Frames:
    pieces = iter(frames[2:])
    try:
        return [memoryview(b"".join(islice(pieces, count))) for count in msgpack.unpackb(frames[1])]
    except (ValueError, TypeError, LookupError) as error:
        raise WireError(f"not a streamreg message: {error}") from error
