"""The addresses of live feeds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, ValidationInfo

from streamreg.core.spelling import suggest
from streamreg_nodes.graph.addresses import local_address

SCHEMES = (
    "zmq+tcp", "zmq+ipc", "gnuradio+tcp", "gnuradio+ipc", "tcp", "tcp+listen", "udp", "serial",
    "mqtt", "mqtts",
)  # fmt: skip
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_PARAMETERS = {"gnuradio": ["pattern", "key"], "serial": ["baud"]}


def is_live(source: str) -> bool:
    return source == "-" or "://" in source


@dataclass(frozen=True)
class Url:
    protocol: str
    """The scheme, less ZeroMQ's transport; "-" for standard input."""
    host: str = ""
    port: int = 0
    path: str = ""
    """A device or a topic."""
    endpoint: str = ""
    """As ZeroMQ writes it."""
    user: str | None = None
    password: str | None = None
    pattern: str = "pub"
    key: str = ""
    baud: int = 9600

    def __str__(self) -> str:
        return self.endpoint or (f"{self.host}:{self.port}" if self.host else self.path or "stdin")


def parse_url(text: str, folder: Path) -> Url:
    """A host that is left out is 127.0.0.1, so nothing listens further unless it is named."""
    if text == "-":
        return Url("-")
    # In an MQTT topic, # is a wildcard.
    parts = urlsplit(text, allow_fragments=False)
    if parts.scheme not in SCHEMES:
        raise ValueError(
            f"{parts.scheme or text!r} is no kind of feed; {suggest(parts.scheme, SCHEMES)}"
        )
    protocol, _, transport = parts.scheme.partition("+")
    protocol = parts.scheme if transport == "listen" else protocol
    query = dict(parse_qsl(parts.query))
    for name in query:
        if name not in _PARAMETERS.get(protocol, []):
            known = ", ".join(_PARAMETERS.get(protocol, ["none"]))
            raise ValueError(f"{protocol} has no parameter {name!r}; it takes {known}")
    pattern = query.get("pattern", "pub")
    key = query.get("key", "")
    baud = query.get("baud", "9600")
    if pattern not in ("pub", "push") or (key and pattern == "push"):
        raise ValueError("pattern must be pub or push, and only pub has a key")
    if protocol == "serial":
        if not (baud.isdecimal() and int(baud) and parts.netloc + parts.path):
            raise ValueError("a serial port is written like serial:///dev/ttyUSB0?baud=115200")
        return Url(protocol, path=parts.netloc + parts.path, baud=int(baud))
    if transport == "ipc":
        endpoint = local_address(f"ipc://{parts.netloc}{parts.path}", folder)
        return Url(protocol, endpoint=endpoint, pattern=pattern, key=key)
    host = parts.hostname or "127.0.0.1"
    port = parts.port or _PORTS.get(protocol)
    if not port:
        raise ValueError(f"the address needs a port, like {parts.scheme}://127.0.0.1:5555")
    if protocol in _PORTS and not parts.path[1:]:
        raise ValueError(f"the address needs a topic, like {protocol}://127.0.0.1/lab/sensor")
    endpoint = (
        f"tcp://{host.replace('localhost', '127.0.0.1')}:{port}" if transport == "tcp" else ""
    )
    endpoint = local_address(endpoint, folder) if protocol == "zmq" else endpoint
    user, password = (word and unquote(word) for word in (parts.username, parts.password))
    return Url(
        protocol, host, port, unquote(parts.path[1:]), endpoint, user, password, pattern, key
    )


def _beside_config(url: str, info: ValidationInfo) -> str:
    """The address, checked, and with an ipc path made absolute."""
    parsed = parse_url(url, Path((info.context or {}).get("folder", ".")))
    if parsed.endpoint.startswith("ipc"):
        return f"{parsed.protocol}+{parsed.endpoint}?{url.partition('?')[2]}"
    return url


ConfigUrl = Annotated[str, AfterValidator(_beside_config)]
