"""Starts a pipeline's processes, and sees that they all end."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from streamreg_nodes.check import check
from streamreg_nodes.config import Graph
from streamreg_nodes.errors import INTERRUPTED, PipelineError
from streamreg_nodes.runtime.worker import WIND_DOWN_SECONDS

_ABORT_SECONDS = 2.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Process:
    def __init__(self, graph: Graph, names: list[str], overwrite: bool) -> None:
        self.names = names
        # Its standard input carries orders, so a node that reads ours gets it under another number.
        reads = any(graph.nodes[name].get("url") == "-" for name in names)
        stdin = os.dup(0) if reads else None
        # In its own session Ctrl-C does not reach it, so the supervisor sets the order of things.
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "streamreg_nodes.runtime.worker"],
            stdin=subprocess.PIPE,
            start_new_session=True,
            pass_fds=[] if stdin is None else [stdin],
        )
        if stdin is not None:
            os.close(stdin)
        job = {
            "path": str(graph.path),
            "nodes": graph.nodes,
            "names": names,
            "overwrite": overwrite,
            "stdin": stdin,
        }
        self._tell(json.dumps(job).encode() + b"\n")

    def _tell(self, order: bytes) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):
            self.child.stdin.write(order)
            self.child.stdin.flush()

    def wind_down(self) -> None:
        self._tell(b"\n")

    def abort(self) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):
            self.child.stdin.close()

    def failure(self) -> PipelineError:
        status, who = self.child.returncode, ", ".join(map(repr, self.names))
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "stopped early"
        return PipelineError(f"the run is incomplete: the process of node {who} {how}")


def run(graph: Graph, overwrite: bool = False) -> int:
    """Check and run a pipeline. Returns 0, or 130 if interrupted; raises if a node fails."""
    check(graph, overwrite)
    # A process when it exits, None for a signal.
    events: SimpleQueue[_Process | None] = SimpleQueue()
    handlers = {
        number: signal.signal(number, lambda *_: events.put(None))
        for number in _STOP_SIGNALS
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    }

    def watch(process: _Process) -> None:
        process.child.wait()
        events.put(process)

    processes: list[_Process] = []
    try:
        for names in graph.processes():
            processes.append(_Process(graph, names, overwrite))
            Thread(target=watch, args=[processes[-1]], daemon=True).start()
        return _follow(processes, events)
    finally:
        _end(processes)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _follow(processes: list[_Process], events: SimpleQueue[_Process | None]) -> int:
    running, deadline = len(processes), None
    while running:
        try:
            event = events.get(timeout=deadline and max(deadline - time.monotonic(), 0))
        except Empty:
            break
        if event is None:
            if deadline:
                break
            deadline = time.monotonic() + WIND_DOWN_SECONDS
            for process in processes:
                process.wind_down()
        elif event.child.returncode in ((0, INTERRUPTED) if deadline else (0,)):
            running -= 1
        else:
            raise event.failure()
    return INTERRUPTED if deadline else 0


def _end(processes: list[_Process]) -> None:
    for process in processes:
        process.abort()
    deadline = time.monotonic() + _ABORT_SECONDS
    for process in processes:
        try:
            process.child.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.child.kill()
            process.child.wait()
