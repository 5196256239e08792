"""A connection to an MQTT broker, for reading and for writing."""

import os
import ssl
import sys
from typing import Any, Self

from streamreg.core.extras import require
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.urls import Url

PASSWORD_VARIABLE = "STREAMREG_MQTT_PASSWORD"
# Reason codes of MQTT 5 (section 2.4), as which paho also gives those of 3.1.1.
_UNSUPPORTED_VERSION = 0x84
_CREDENTIALS = (0x86, 0x87, 0x8C)
_PASSING = (0x80, 0x88, 0x89, 0x97, 0x9F)


class Broker:
    """Connects on entry, and again whenever it must. `topic` is subscribed to each time."""

    def __init__(self, url: Url, topic: str | None = None, version_5: bool = False) -> None:
        """Only version 5 tells a publisher that its message was refused."""
        mqtt = require("paho.mqtt.client", "mqtt")
        version = mqtt.MQTTv5 if version_5 else mqtt.MQTTv311
        self.client: Any = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=version)
        self._url = url
        self._topic = topic
        self._version_5 = version_5
        self._refusal = ""
        self._answered = False
        self.unavailable = ""
        """Why the broker turns clients away for now."""
        self.is_older = False
        """It does not speak version 5."""
        if url.user:
            self.client.username_pw_set(url.user, url.password or os.environ.get(PASSWORD_VARIABLE))
        if url.protocol == "mqtts":
            self.client.tls_set()
        self.client.on_connect = self._connected
        self.client.on_connect_fail = self._failed
        self.client.on_subscribe = self._subscribed
        self.client.on_disconnect = self._disconnected
        self.client.reconnect_delay_set(1, 2)
        self.client.connect_async(url.host, url.port, keepalive=15)

    def __enter__(self) -> Self:
        self.client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.disconnect()
        self.client.loop_stop()
        # paho closes its own sockets when the client is freed, which these would put off.
        for event in ("connect", "connect_fail", "subscribe", "disconnect", "publish"):
            setattr(self.client, f"on_{event}", None)

    def check(self) -> None:
        """Raise if trying again would not help."""
        if self._refusal:
            raise PipelineError(f"the broker at {self._url} {self._refusal}")

    def _connected(self, client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        self._answered = True
        self.unavailable = str(reason) if reason.value in _PASSING else ""
        if not reason.is_failure:
            if self._topic:
                client.subscribe(self._topic, qos=1)
        elif reason.value == _UNSUPPORTED_VERSION and self._version_5:
            self.is_older = True
        elif reason.value in _CREDENTIALS:
            cure = f"the user goes in the address, and the password in {PASSWORD_VARIABLE}"
            self._refusal = f"refused the connection: {reason}; {cure}"
        elif not self.unavailable:
            self._refusal = f"refused the connection: {reason}"

    def _disconnected(self, *_: Any) -> None:
        # Some brokers hang up on a version that they do not know.
        self.is_older |= self._version_5 and not self._answered

    def _subscribed(self, _client: Any, _data: Any, _id: Any, reasons: Any, _more: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = f"refused the subscription to {self._topic!r}; see its access rules"

    def _failed(self, *_: Any) -> None:
        # paho calls this while it handles the error, which it does not pass on.
        if isinstance(error := sys.exception(), ssl.SSLCertVerificationError):
            cure = "SSL_CERT_FILE names the certificate of an authority to trust"
            self._refusal = f"is not trusted: {error.verify_message.rstrip('.')}; {cure}"
