"""CURVE keys: making them, and the socket options that admit their holders and nobody else."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

import zmq
import zmq.auth

from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph.config import Graph

Options: TypeAlias = dict[int, int | bytes]
DOMAIN = "streamreg"


def key_file(folder: Path, name: str, secret: bool = False) -> Path:
    suffix = "key_secret" if secret else "key"
    return folder / f"{quote(name, safe='')}.{suffix}"


def generate(folder: Path, names: list[str]) -> None:
    """Make a key pair for each name, in files that only their owner can read."""
    for name in names:
        if (path := key_file(folder, name)).exists() or key_file(folder, name, True).exists():
            raise ConfigError(f"{path} exists, and others may hold it; delete the pair first")
    mask = os.umask(0o077)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            zmq.auth.create_certificates(folder, quote(name, safe=""))
    finally:
        os.umask(mask)


def _read(path: Path, secret: bool = False) -> tuple[bytes, bytes]:
    try:
        public, private = zmq.auth.load_certificate(path)
    except (OSError, ValueError):
        raise ConfigError(f"{path} is not a key file; `streamreg keygen` makes them") from None
    if len(public) != 40 or (secret and len(private or b"") != 40):
        raise ConfigError(f"{path} does not hold a whole key")
    if secret and Path(path).stat().st_mode & 0o077:
        raise ConfigError(f"{path} can be read by others; run chmod 600 on it")
    return public, private or b""


def for_one_run(names: Iterable[str]) -> dict[str, list[str]]:
    return {name: [key.decode() for key in zmq.curve_keypair()] for name in names}


def _pair(graph: Graph, server: str, name: str, secret: bool = False) -> tuple[bytes, bytes]:
    """The key of `name`, among those that the node `server` uses."""
    if (folder := graph.nodes[server]["keys"]) == "" and graph.run_keys:
        public, private = graph.run_keys[name]
        return public.encode(), private.encode()
    return _read(key_file(graph.path.parent / Path(folder).expanduser(), name, secret), secret)


def _client(own: tuple[bytes, bytes], server: bytes) -> Options:
    return {zmq.CURVE_PUBLICKEY: own[0], zmq.CURVE_SECRETKEY: own[1], zmq.CURVE_SERVERKEY: server}


def client_options(own_secret: Path, server_public: Path) -> Options:
    return _client(_read(own_secret, secret=True), _read(server_public)[0])


def reader_options(graph: Graph, name: str, source: str) -> Options:
    """What a node needs to connect to one of its sources."""
    if "keys" not in graph.nodes[source]:
        return {}
    return _client(_pair(graph, source, name, secret=True), _pair(graph, source, source)[0])


class Gate:
    """A server's secret key and the public keys that it admits; with no key, nothing."""

    def __init__(self, secret: bytes | None = None, allowed: Iterable[bytes] = ()) -> None:
        self._allowed = set(allowed)
        self.options: Options = {}
        if secret:
            self.options = {
                zmq.CURVE_SECRETKEY: secret,
                zmq.CURVE_SERVER: 1,
                # Together these refuse everyone, and not admit everyone, if the check is not there.
                zmq.ZAP_DOMAIN: DOMAIN.encode(),
                zmq.ZAP_ENFORCE_DOMAIN: 1,
            }

    @classmethod
    def from_files(cls, own_secret: Path, allowed: Iterable[Path]) -> "Gate":
        return cls(_read(own_secret, secret=True)[1], [_read(path)[0] for path in allowed])

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._allowed

    @contextmanager
    def guarding(self, context: zmq.Context[zmq.Socket[bytes]]) -> Iterator[None]:
        if not self.options:
            yield
            return
        # Imported late: it brings in asyncio, which a node without keys should not wait for.
        from zmq.auth.thread import ThreadAuthenticator

        checker = ThreadAuthenticator(context)
        checker.configure_curve_callback(DOMAIN, self)
        checker.start()
        try:
            yield
        finally:
            checker.stop()


def gate_of(graph: Graph, name: str) -> Gate:
    settings = graph.settings(name)
    if settings.keys is None:
        if settings.allow:
            raise graph.error(name, "allow needs keys")
        return Gate()
    allowed = [_pair(graph, name, reader)[0] for reader in graph.readers(name) + settings.allow]
    return Gate(_pair(graph, name, name, secret=True)[1], allowed)
