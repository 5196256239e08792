"""The addresses of live feeds."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from pydantic import AfterValidator, ValidationInfo

from streamreg.core.spelling import suggest
from streamreg_nodes.graph.addresses import local_address

SCHEMES = (
    "zmq+tcp",
    "zmq+ipc",
    "gnuradio+tcp",
    "gnuradio+ipc",
    "tcp",
    "tcp+listen",
    "udp",
    "serial",
    "mqtt",
    "mqtts",
)
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_PARAMETERS = {
    "zmq": ["key", "server_key"],
    "gnuradio": ["pattern", "key", "bind"],
    "serial": ["baud"],
}
_TRUTHS = {"true": True, "1": True, "": True, "false": False, "0": False}
_TOPIC_FILTER = re.compile(r"((\+|[^/+#\0]*)/)*(\+|#|[^/+#\0]*)")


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
    bind: bool | None = None
    """Whether this end binds. By default a sink does, and a feed does not."""
    curve: tuple[Path, Path] | None = None
    """The files of this end's secret key, and of the sensor's public one."""
    baud: int = 9600

    @property
    def has_wildcard(self) -> bool:
        return self.protocol in _PORTS and bool({"#", "+"} & set(self.path))

    def __str__(self) -> str:
        return self.endpoint or (_place(self) if self.host else self.path or "stdin")


def _place(url: Url) -> str:
    return f"[{url.host}]:{url.port}" if ":" in url.host else f"{url.host}:{url.port}"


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
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    for name in query:
        if name not in _PARAMETERS.get(protocol, []):
            known = ", ".join(_PARAMETERS.get(protocol, ["none"]))
            raise ValueError(f"{protocol} has no parameter {name!r}; it takes {known}")
    if protocol == "serial":
        return _serial(parts.netloc + parts.path, query.get("baud", "9600"))
    if transport == "ipc":
        url = Url(protocol, endpoint=local_address(f"ipc://{parts.netloc}{parts.path}", folder))
    else:
        url = _on_network(protocol, parts)
    if transport == "tcp":
        url = replace(url, endpoint=f"tcp://{_place(url).replace('localhost', '127.0.0.1')}")
    if protocol == "zmq":
        return _with_keys(url, query, folder)
    return _for_radio(url, query) if protocol == "gnuradio" else url


def _serial(device: str, baud: str) -> Url:
    if not (baud.isdecimal() and int(baud) and device):
        raise ValueError("a serial port is written like serial:///dev/ttyUSB0?baud=115200")
    return Url("serial", path=device, baud=int(baud))


def _on_network(protocol: str, parts: SplitResult) -> Url:
    port = parts.port or _PORTS.get(protocol)
    if not port:
        raise ValueError(f"the address needs a port, like {parts.scheme}://127.0.0.1:5555")
    topic = unquote(parts.path[1:])
    if protocol in _PORTS and not topic:
        raise ValueError(f"the address needs a topic, like {protocol}://127.0.0.1/lab/sensor")
    if protocol in _PORTS and not _TOPIC_FILTER.fullmatch(topic):
        raise ValueError(
            f"{topic!r} is no MQTT topic filter: + and # each stand for a whole level, and # "
            "comes last, as in lab/+/level or lab/#"
        )
    return Url(
        protocol,
        parts.hostname or "127.0.0.1",
        port,
        topic,
        user=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
    )


def _with_keys(url: Url, query: dict[str, str], folder: Path) -> Url:
    if not query:
        return replace(url, endpoint=local_address(url.endpoint, folder))
    if not (query.get("key") and query.get("server_key")):
        raise ValueError("key and server_key go together, as ?key=a.key_secret&server_key=b.key")
    return replace(url, curve=(folder / query["key"], folder / query["server_key"]))


def _for_radio(url: Url, query: dict[str, str]) -> Url:
    pattern = query.get("pattern", "pub")
    key = query.get("key", "")
    if pattern not in ("pub", "push") or (key and pattern == "push"):
        raise ValueError("pattern must be pub or push, and only pub has a key")
    if query.get("bind", "").lower() not in _TRUTHS:
        raise ValueError("bind must be true or false")
    bind = _TRUTHS[query["bind"].lower()] if "bind" in query else None
    return replace(url, pattern=pattern, key=key, bind=bind)


def _beside_config(url: str, info: ValidationInfo) -> str:
    """The address, checked, and with its paths made absolute."""
    parsed = parse_url(url, Path((info.context or {}).get("folder", ".")))
    place, _, query = url.partition("?")
    if parsed.curve:
        key, server_key = (path.absolute() for path in parsed.curve)
        query = urlencode({"key": key, "server_key": server_key}, safe="/")
    if parsed.endpoint.startswith("ipc"):
        return f"{parsed.protocol}+{parsed.endpoint}?{query}"
    return f"{place}?{query}" if parsed.curve else url


ConfigUrl = Annotated[str, AfterValidator(_beside_config)]
