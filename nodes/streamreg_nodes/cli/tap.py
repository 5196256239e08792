"""`streamreg tap`: what a publisher sends, on standard output."""

import fcntl
import select
import sys
import time
from contextlib import suppress

from streamreg.io.writers import WRITERS
from streamreg_nodes.sockets.subscriber import Subscriber

_PIPE_BYTES = 2**14  # What waits in a pipe grows old, and can no longer be skipped.
_SLOW_SECONDS = 1.0  # for which a reader counts as slow, at first and after its pipe was full


def print_messages(subscriber: Subscriber, form: str) -> None:
    output = sys.stdout.buffer
    with suppress(OSError):  # if it is no pipe
        fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    writer = None
    slow_until: float | None = None
    try:
        for message in subscriber:
            stream = message.stream
            writer = writer or WRITERS[f".{form}"](output, stream.layout(), 0, stream.description())
            writer.write(message.arrays)
            if not select.select([], [output], [], 0)[1]:
                slow_until = time.monotonic() + _SLOW_SECONDS
            # Rows that queued behind a slow reader would grow old; unread, they are skipped.
            if slow_until is None or time.monotonic() < slow_until:
                writer.flush()
                slow_until = slow_until or time.monotonic() + _SLOW_SECONDS
        if writer:
            writer.close()
    finally:
        print(f"{subscriber.received} rows received, {subscriber.missed} missed", file=sys.stderr)
