"""Whole messages to and from a socket, without the costs that pyzmq's helpers add to a frame."""

import socket as network
from contextlib import suppress
from typing import cast

import zmq
import zmq.backend

from streamreg_nodes.wire.codec import Frames

POLLIN = int(zmq.POLLIN)
_COPIED_BYTES = 2**19  # A frame that is lent wakes a thread when it comes back, which costs more.
_BUFFER_BYTES = 2**20
_SMALL_BYTES = 2**16
_QUEUE_BYTES = 2**27
_EVENTS = int(zmq.EVENTS)
_SNDMORE = int(zmq.SNDMORE)
_send = zmq.backend.Socket.send


def readable(socket: zmq.Socket[bytes]) -> bool:
    return bool(int(socket.get(_EVENTS)) & POLLIN)


def receive(socket: zmq.Socket[bytes]) -> list[memoryview]:
    """The next message's frames, uncopied."""
    frames = [socket.recv(0, False)]
    while frames[-1].more:
        frames.append(socket.recv(0, False))
    return [frame.buffer for frame in frames]


def send(socket: zmq.Socket[bytes], frames: Frames) -> None:
    for left, frame in enumerate(frames, 1 - len(frames)):
        size = len(frame) if isinstance(frame, bytes) else frame.nbytes
        _send(socket, frame, _SNDMORE if left else 0, size < _COPIED_BYTES)


def shorten_queue(socket: zmq.Socket[bytes], option: int, size: int) -> None:
    """Lower a high-water mark, which counts messages, if those of this size would fill memory."""
    if size > _SMALL_BYTES and (fitting := max(_QUEUE_BYTES // size, 2)) < int(socket.get(option)):
        socket.set(option, fitting)


def widen(frame: memoryview) -> None:
    """Enlarge the send buffer of the ipc connection that a received frame came by.

    With the usual one, a large block costs several times as much. ZeroMQ's option reaches only TCP,
    which sizes its own.
    """
    with suppress(OSError, zmq.ZMQError):  # The peer may have gone.
        descriptor = int(cast(zmq.Frame, frame.obj).get(zmq.SRCFD))
        with network.socket(fileno=network.dup(descriptor)) as connection:
            if connection.family == network.AF_UNIX:
                connection.setsockopt(network.SOL_SOCKET, network.SO_SNDBUF, _BUFFER_BYTES)
