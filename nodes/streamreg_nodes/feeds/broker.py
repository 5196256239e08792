"""A connection to an MQTT broker, for reading and for writing."""

import os
from typing import Any

from streamreg.io.extras import require
from streamreg_nodes.feeds.urls import Url

PASSWORD_VARIABLE = "STREAMREG_MQTT_PASSWORD"


def mqtt_client(url: Url) -> Any:
    """A client that connects, and reconnects, once its loop is started."""
    mqtt = require("paho.mqtt.client", "mqtt")
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    if url.user:
        client.username_pw_set(url.user, url.password or os.environ.get(PASSWORD_VARIABLE))
    if url.protocol == "mqtts":
        client.tls_set()
    client.reconnect_delay_set(1, 2)
    client.connect_async(url.host, url.port, keepalive=15)
    return client
