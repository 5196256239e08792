"""A connection to an MQTT broker, for reading and for writing."""

import os
import ssl
import sys
from typing import Any, Self

from streamreg.io.extras import require
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.urls import Url

PASSWORD_VARIABLE = "STREAMREG_MQTT_PASSWORD"


class Broker:
    """Connects on entry, and again whenever it must. `topic` is subscribed to each time."""

    def __init__(self, url: Url, topic: str | None = None) -> None:
        mqtt = require("paho.mqtt.client", "mqtt")
        self.client: Any = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self._url = url
        self._topic = topic
        self._refusal = ""
        if url.user:
            self.client.username_pw_set(url.user, url.password or os.environ.get(PASSWORD_VARIABLE))
        if url.protocol == "mqtts":
            self.client.tls_set()
        self.client.on_connect = self._connected
        self.client.on_connect_fail = self._failed
        self.client.reconnect_delay_set(1, 2)
        self.client.connect_async(url.host, url.port, keepalive=15)

    def __enter__(self) -> Self:
        self.client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.disconnect()
        self.client.loop_stop()
        # paho closes its own sockets when the client is freed, which these would put off.
        self.client.on_connect = self.client.on_connect_fail = None

    def check(self) -> None:
        """Raise if trying again would not help."""
        if self._refusal:
            raise PipelineError(f"the broker at {self._url} {self._refusal}")

    def _connected(self, client: Any, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            cure = f"the user goes in the address, and the password in {PASSWORD_VARIABLE}"
            self._refusal = f"refused the connection: {reason}; {cure}"
        elif self._topic:
            client.subscribe(self._topic, qos=1)

    def _failed(self, *_: Any) -> None:
        # paho calls this while it handles the error, which it does not pass on.
        if isinstance(error := sys.exception(), ssl.SSLCertVerificationError):
            cure = "SSL_CERT_FILE names the certificate of an authority to trust"
            self._refusal = f"is not trusted: {error.verify_message.rstrip('.')}; {cure}"
