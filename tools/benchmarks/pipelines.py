"""Running `streamreg run` for the benchmarks, and watching what comes out of its `publish` node."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from streamreg.core.types import Array
from streamreg_nodes import Subscriber
from streamreg_nodes.graph import config
from streamreg_nodes.graph.addresses import address_of
from streamreg_nodes.sockets.subscriber import Message

Nodes = dict[str, dict[str, Any]]

PATIENCE_SECONDS = 120  # enough to compile a node's kernels
RELAY = {"kind": "split", "part": 1, "parts": 1}
"""Passes the blocks of a stream with channels on as they are."""


def record(path: Path, period: Array, count: int) -> None:
    """Store `period` over and over, and wait for the disk so that it is idle afterwards."""
    with path.open("wb") as file:
        np.save(file, np.resize(period, (count, *period.shape[1:])))
        file.flush()
        os.fsync(file.fileno())


def chain(source: dict[str, Any], *steps: dict[str, Any]) -> Nodes:
    """The source, the steps and a `publish` node, each reading the one before."""
    tables = {f"step{number}": step for number, step in enumerate(steps, 1)}
    nodes = {"source": source}
    for name, table in (tables | {"sink": {"kind": "publish", "wait_for": 1}}).items():
        nodes[name] = {"input": list(nodes)[-1], **table}
    return nodes


@dataclass
class Run:
    path: Path
    process: subprocess.Popen[str]
    began: float

    def subscribe(self) -> Subscriber:
        return Subscriber(address_of(config.load(self.path), "sink"), PATIENCE_SECONDS)

    def glimpse(self) -> tuple[float, Message]:
        """The next message, and when it came. Between glimpses, nobody is subscribed."""
        with self.subscribe() as subscriber:
            message = next(iter(subscriber))
            return time.perf_counter(), message

    def rate(self, seconds: float, count: int) -> tuple[float, Message]:
        """Samples a second at the sink, and the last message seen.

        It stops early rather than reach the end of a source with `count` samples.
        """
        time.sleep(0.05)
        began, first = now, last = self.glimpse()
        step = 0.05
        while now - began < seconds and _reached(last) < count / 2:
            time.sleep(step)
            now, last = self.glimpse()
            rate = (_reached(last) - _reached(first)) / (now - began)
            step = max(min(began + seconds - now, (count - _reached(last)) / (2 * rate + 1)), 0)
        return rate, last

    def peak_megabytes(self) -> list[float]:
        """Each node process's highest resident size so far. Linux only."""
        children = psutil.Process(self.process.pid).children()
        statuses = [Path(f"/proc/{child.pid}/status").read_text() for child in children]
        return [int(text.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6 for text in statuses]


def _reached(message: Message) -> int:
    return int(message.arrays["index"][-1]) + 1


@contextmanager
def running(folder: Path, nodes: Nodes, *options: str) -> Iterator[Run]:
    lines = [f"nodes.{n}.{k} = {json.dumps(v)}" for n in nodes for k, v in nodes[n].items()]
    (path := folder / "run.toml").write_text("\n".join(lines))
    command = [sys.executable, "-m", "streamreg_nodes", "run", str(path), "--fresh", *options]
    began = time.perf_counter()
    errors = subprocess.PIPE if options else None
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=errors, text=True) as process:
        try:
            yield Run(path, process, began)
        finally:
            process.terminate()
