"""`streamreg tap`: what a publisher sends, on standard output."""

import select
import sys

from streamreg.io.writers import WRITERS
from streamreg_nodes.sockets.subscriber import Subscriber


def print_messages(subscriber: Subscriber, form: str) -> None:
    output = sys.stdout.buffer
    writer = None
    try:
        for message in subscriber:
            stream = message.stream
            writer = writer or WRITERS[f".{form}"](output, stream.layout(), 0, stream.description())
            writer.write(message.arrays)
            if not select.select([], [output], [], 0)[1]:
                # Rows that queued behind a slow reader would grow old; unread, they are skipped.
                writer.flush()
        if writer:
            writer.close()
    finally:
        print(f"{subscriber.received} rows received, {subscriber.missed} missed", file=sys.stderr)
