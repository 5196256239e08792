"""One process of a pipeline, with a thread for each of its nodes.

Under the supervisor, standard input carries the assignment. Its closing means "stop at once", so no
node outlives the supervisor however that ends.
"""

import gc
import json
import logging
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Thread, Timer

import zmq

from streamreg_nodes.errors import BUSY, INTERRUPTED, Aborted, BusyError, ConfigError, PipelineError
from streamreg_nodes.runtime import allocators, interrupts, logs, previews
from streamreg_nodes.runtime.processes import Assignment
from streamreg_nodes.runtime.runner import Signals, run_to_end
from streamreg_nodes.state.folder import StateFolder

WIND_DOWN_SECONDS = 2.0
ABORT_SECONDS = 2.0

_log = logging.getLogger("streamreg")


def _report(name: str, error: Exception) -> None:
    expected = isinstance(error, PipelineError | ValueError | OSError | zmq.ZMQError)
    reason = error if isinstance(error, ConfigError) else f"node {name!r} failed: {error}"
    _log.error("%s", reason, exc_info=error if not expected else None)
    previews.tell_failure(name, str(error))


def run_nodes(folder: StateFolder, names: list[str], overwrite: bool, signals: Signals) -> int:
    """Run nodes until they end or are stopped, and return an exit status."""
    logs.configure()
    allocators.share_between_threads()
    allocators.keep_large_blocks()
    notice = logs.CompileNotice(names)

    def stop(*_: object) -> None:
        has_source = any(not folder.graph.inputs(name) for name in names)
        if signals.wind_down.is_set() or not has_source:
            signals.abort.set()
        signals.wind_down.set()
        deadline = Timer(WIND_DOWN_SECONDS, signals.abort.set)
        deadline.daemon = True
        deadline.start()

    def built() -> None:
        notice.install()
        # What was imported lives for ever, and searching it for garbage would stall the stream.
        gc.freeze()

    def run(name: str) -> int:
        try:
            run_to_end(folder, name, signals, overwrite, built)
        except Aborted:
            return INTERRUPTED
        except Exception as error:
            signals.abort.set()
            _report(name, error)
            return BUSY if isinstance(error, BusyError) else 1
        return 0

    interrupts.catch(stop)
    # Threads that import one package at once may find it half loaded. Each node reports its errors.
    for name in names:
        with suppress(Exception):
            folder.graph.kind(name)
    with ThreadPoolExecutor(len(names)) as pool:
        return min(filter(None, pool.map(run, names)), default=0)


def _obey(orders: int, signals: Signals) -> None:
    # Unbuffered, since a daemon thread must not hold a lock on sys.stdin when the process ends.
    while os.read(orders, 1):
        signals.wind_down.set()
    signals.abort.set()
    # A node in a long step must still make way for its next life.
    time.sleep(ABORT_SECONDS + 1)
    os._exit(INTERRUPTED)


def main() -> None:
    with open(0, "rb", buffering=0, closefd=False) as orders:
        if not (line := orders.readline()).endswith(b"\n"):
            sys.exit(INTERRUPTED)
    fields, stdin = json.loads(line)
    work = Assignment(**fields)
    signals = Signals()
    Thread(target=_obey, args=[os.dup(0), signals], daemon=True).start()
    if stdin is not None:
        os.dup2(stdin, 0)
    status = run_nodes(work.folder(), work.names, work.overwrite, signals)
    # The nodes have closed what they opened, and taking the interpreter apart is slow.
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
