"""One process of a pipeline, with a thread for each of its nodes.

Under the supervisor, standard input carries the job, and its closing means "stop at once", so no
node outlives the supervisor however that ends.
"""

import json
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Thread, Timer
from typing import Any

import zmq

from streamreg_nodes.config import Graph
from streamreg_nodes.errors import INTERRUPTED, Aborted, ConfigError, PipelineError
from streamreg_nodes.runtime.runner import Runner, Signals

WIND_DOWN_SECONDS = 2.0

_log = logging.getLogger("streamreg")


def run_nodes(graph: Graph, names: list[str], overwrite: bool, signals: Signals) -> int:
    """Run nodes until they end or are stopped, and return an exit status."""
    logging.basicConfig(format="streamreg: %(message)s")
    notice = CompileNotice(names)

    def stop(*_: object) -> None:
        has_source = any(not graph.inputs(name) for name in names)
        if signals.wind_down.is_set() or not has_source:
            signals.abort.set()
        signals.wind_down.set()
        deadline = Timer(WIND_DOWN_SECONDS, signals.abort.set)
        deadline.daemon = True
        deadline.start()

    def run(name: str) -> int:
        try:
            Runner(graph, name, context, signals, overwrite).run(notice.install)
        except Aborted:
            return INTERRUPTED
        except Exception as error:
            signals.abort.set()
            expected = isinstance(error, PipelineError | ValueError | OSError | zmq.ZMQError)
            reason = error if isinstance(error, ConfigError) else f"node {name!r} failed: {error}"
            _log.error("%s", reason, exc_info=not expected)
            return 1
        return INTERRUPTED if signals.wind_down.is_set() else 0

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with zmq.Context() as context, ThreadPoolExecutor(len(names)) as pool:
        return min(filter(None, pool.map(run, names)), default=0)


class CompileNotice:
    """Says once that the wait is for numba, in a process that has loaded it."""

    def __init__(self, names: list[str]) -> None:
        self._names, self._installed, self._said = names, False, False

    def install(self) -> None:
        if self._installed or "numba.core.event" not in sys.modules:
            return
        self._installed = True
        from numba.core import event

        methods = {"on_start": lambda *_: self._say(), "on_end": lambda *_: None}
        event.register("numba:compile", type("Notice", (event.Listener,), methods)())

    def _say(self) -> None:
        if not self._said:
            self._said = True
            _log.warning(
                "compiling kernels for %s; later runs start at once", ", ".join(self._names)
            )


def _obey(orders: int, signals: Signals) -> None:
    # Unbuffered, since a daemon thread must not hold a lock on sys.stdin when the process ends.
    while os.read(orders, 1):
        signals.wind_down.set()
    signals.abort.set()


def main() -> None:
    with open(0, "rb", buffering=0, closefd=False) as orders:
        job: dict[str, Any] = json.loads(orders.readline())
    signals = Signals()
    Thread(target=_obey, args=[os.dup(0), signals], daemon=True).start()
    if job["stdin"] is not None:
        os.dup2(job["stdin"], 0)
    graph = Graph(Path(job["path"]), job["nodes"])
    sys.exit(run_nodes(graph, job["names"], job["overwrite"], signals))


if __name__ == "__main__":
    main()
