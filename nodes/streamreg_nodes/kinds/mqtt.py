"""`mqtt`: publishes each row to a broker, as JSON."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from streamreg.core.columns import flatten
from streamreg.core.extras import require
from streamreg.io.writers import json_lines
from streamreg_nodes.errors import Aborted, PipelineError
from streamreg_nodes.feeds.broker import Broker
from streamreg_nodes.feeds.dating import dated_table
from streamreg_nodes.feeds.urls import ConfigUrl, parse_url
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings, Host
from streamreg_nodes.sockets.broadcast import TICK_SECONDS
from streamreg_nodes.wire.messages import Block, Stream

_PATIENCE_SECONDS = 5.0
_log = logging.getLogger("streamreg")


class MqttSettings(ConsumerSettings):
    url: ConfigUrl
    """Like mqtt://127.0.0.1/lab/estimates."""
    backlog: int = Field(10_000, ge=1, le=60_000)
    """How many rows are kept while the broker is away, before later ones are dropped."""


class Mqtt(BaseNode[MqttSettings]):
    settings_class = MqttSettings
    ports: ClassVar = {"input": ("estimates", "samples", "weights")}
    takes_times = True

    def __init__(self, settings: MqttSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._stream = inputs["input"]
        self._url = parse_url(settings.url, Path())
        if not self._url.protocol.startswith("mqtt") or self._url.has_wildcard:
            raise ValueError("url must name one topic, like mqtt://127.0.0.1/lab/estimates")
        require("paho.mqtt", "mqtt")
        self._sent = 0
        self._answered = 0
        self._refused = 0
        self._dropped = 0
        self._reason = ""

    def open(self, host: Host) -> None:
        super().open(host)
        if not self._connect(version_5=True):
            self._connect(version_5=False)

    def _connect(self, version_5: bool) -> bool:
        """False if the broker is too old for that version."""
        self._broker = broker = Broker(self._url, version_5=version_5)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        self._client = broker.client
        broker.client.on_publish = self._hear_answer
        with ExitStack() as cleanup:
            cleanup.enter_context(broker)
            while not self._client.is_connected():
                broker.check()
                if broker.is_older:
                    return False
                if self.host.winding_down():
                    raise Aborted
                if broker.unavailable:
                    deadline = time.monotonic() + _PATIENCE_SECONDS
                    _log.warning("waiting for the broker at %s: %s", self._url, broker.unavailable)
                    broker.unavailable = ""
                if time.monotonic() > deadline:
                    raise PipelineError(f"there is no answer from a broker at {self._url}")
                self.host.pause(TICK_SECONDS)
            self._cleanup = cleanup.pop_all()
        return True

    def _hear_answer(self, _client: Any, _data: Any, _id: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._reason = str(reason)
            if not self._refused and self._answered:
                _log.warning("%s", self._refusal())
            self._refused += 1
        self._answered += 1

    def _await(self, unconfirmed: int) -> bool:
        """Wait for a broker that is there and busy, but not for one that has gone."""
        while self._sent - self._answered > unconfirmed:
            self._check()
            if not self._client.is_connected() or self.host.winding_down():
                return False
            self.host.pause(TICK_SECONDS)
        return True

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            stream = self._stream
            flat = flatten(dated_table(block, stream.sample_rate), layout := stream.layout())
            for line in json_lines(flat, layout, stream.description()).splitlines():
                if self._await(self.settings.backlog - 1):
                    self._sent += 1
                    self._client.publish(self._url.path, line, qos=1)
                else:
                    self._drop()
            self._check()
        yield from ()

    def _drop(self) -> None:
        if self._dropped % self.settings.backlog == 0:
            _log.warning("the broker at %s is away, and rows are being dropped", self._url)
        self._dropped += 1

    def _check(self) -> None:
        self._broker.check()
        if self._refused and self._refused == self._answered:
            raise PipelineError(self._refusal())

    def _refusal(self) -> str:
        return f"the broker at {self._url} refused to publish to {self._url.path!r}: {self._reason}"

    def _loss(self, unanswered: int) -> str | None:
        lost = self._dropped + self._refused + unanswered
        return f"{lost:,} rows did not reach the broker at {self._url}" if lost else None

    def health(self) -> dict[str, float | str | None]:
        return {"skipped": self._dropped + self._refused, "warning": self._loss(0)}

    def finish(self) -> None:
        deadline = time.monotonic() + (1.0 if self.host.winding_down() else _PATIENCE_SECONDS)
        while not self._await(0) and time.monotonic() < deadline:
            time.sleep(TICK_SECONDS)
        self._check()
        if loss := self._loss(self._sent - self._answered):
            _log.warning("%s", loss)

    def close(self) -> None:
        self._cleanup.close()


KIND = Mqtt
