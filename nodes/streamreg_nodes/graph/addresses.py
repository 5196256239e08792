"""Where nodes are found. Nothing is served beyond this machine without keys."""

import fcntl
import hashlib
import os
import re
import socket as network
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import zmq

from streamreg_nodes.errors import ConfigError, PipelineError
from streamreg_nodes.graph.config import Graph

_LOOPBACK = re.compile(r"tcp://(localhost|127(?:\.\d{1,3}){3}|\[::1\]):(\d{1,5})")
_ANY_HOST = re.compile(r"tcp://([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}")


def _private_folder() -> Path:
    # Not TMPDIR: nodes started by hand must agree on it, and a socket's path must be short.
    folder = Path(f"/tmp/streamreg-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise ConfigError(f"{folder} must be a folder that only you can enter; remove it")
    return folder


def _private_file(*identity: object) -> Path:
    return _private_folder() / hashlib.sha256(repr(identity).encode()).hexdigest()[:24]


def private_address(*identity: object) -> str:
    return f"ipc://{_private_file(*identity)}"


def local_address(address: str, folder: Path) -> str:
    """The address in the form that both ends use. An ipc path is relative to `folder`."""
    if (match := _LOOPBACK.fullmatch(address)) and 0 < int(match[2]) < 2**16:
        return address.replace("localhost", "127.0.0.1")
    if not re.fullmatch(r"ipc://[^@*].*", address):
        raise ValueError(
            f"address {address!r} must be tcp://127.0.0.1:PORT or ipc://PATH: "
            "to reach beyond this machine, a node needs keys and one host's address"
        )
    path = (folder / address.removeprefix("ipc://")).absolute()
    if len(bytes(path)) > zmq.IPC_PATH_MAX_LEN:
        raise ValueError(f"address {path} is longer than the {zmq.IPC_PATH_MAX_LEN} bytes allowed")
    return f"ipc://{path}"


def keyed_address(address: str, folder: Path) -> str:
    """As `local_address`, for a socket with keys, which may also be one host's on a network."""
    if _ANY_HOST.fullmatch(address):
        return address.replace("//localhost:", "//127.0.0.1:")
    return local_address(address, folder)


def connect(socket: zmq.Socket[bytes], address: str) -> None:
    socket.set(zmq.IPV6, address.startswith("tcp://["))
    socket.connect(address)


def bind(socket: zmq.Socket[bytes], address: str) -> None:
    if address.startswith("tcp://["):
        socket.set(zmq.IPV6, True)
    elif address.startswith("tcp://"):
        # ZeroMQ connects to a host's name, but binds only to a number.
        host, _, port = address.removeprefix("tcp://").rpartition(":")
        address = f"tcp://{network.gethostbyname(host)}:{port}"
    socket.bind(address)


def address_of(graph: Graph, name: str) -> str:
    if (given := graph.nodes[name].get("address")) is None:
        return private_address(graph.path.resolve(), name)
    checked = keyed_address if "keys" in graph.nodes[name] else local_address
    try:
        return checked(str(given), graph.path.parent)
    except ValueError as error:
        raise graph.error(name, str(error)) from None


def _lock_file(address: str) -> Path:
    return _private_file(address).with_suffix(".lock")


@contextmanager
def _tidied_folder() -> Iterator[None]:
    """Have the private folder alone, with what dead processes left in it removed."""
    descriptor = os.open(folder := _private_folder(), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        for path in folder.glob("*.lock"):
            with suppress(BlockingIOError, FileNotFoundError), path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
        for path in folder.iterdir():
            if path.is_socket() and not _lock_file(f"ipc://{path}").exists():
                path.unlink(missing_ok=True)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def claim(address: str) -> Iterator[None]:
    """Hold an address for one node: a second bind to an ipc path would silently take it over."""
    path = _lock_file(address)
    socket = Path(address.removeprefix("ipc://"))
    is_ipc = address.startswith("ipc://")
    if is_ipc and socket.exists() and not socket.is_socket():
        raise PipelineError(f"its address {socket} is a file, which binding would delete")
    with _tidied_folder():
        if path.exists():
            holder = path.read_text() or "another process"
            raise PipelineError(
                f"{address} is in use by {holder}: is the pipeline already running?"
            )
        fcntl.flock(lock := path.open("wb", buffering=0), fcntl.LOCK_EX)
        with suppress(OSError):
            lock.write(f"PID {os.getpid()}".encode())
    try:
        yield
    finally:
        if is_ipc:
            socket.unlink(missing_ok=True)
        lock.close()
        with _tidied_folder():
            pass
