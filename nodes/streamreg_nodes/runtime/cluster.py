"""Node processes on the workers of a Dask cluster. Samples still go node to node over ZeroMQ."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from streamreg.core.extras import require
from streamreg_nodes.errors import BUSY, ConfigError, PipelineError
from streamreg_nodes.graph import keys
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime import agent
from streamreg_nodes.runtime.processes import Assignment, Process
from streamreg_nodes.state import health
from streamreg_nodes.state.folder import StateFolder

_ASK_SECONDS = 0.25  # between reports
_REPLY_SECONDS = 5.0
_SCHEDULER_SECONDS = 20.0
_NO_WORKER_SECONDS = 60.0


class _Unreachable(Exception):
    pass


class DaskLauncher(ExitStack):
    """Every node that others read gets a port on its worker's address, and keys for this run."""

    def __init__(
        self, scheduler: str, graph: Graph, folder: StateFolder, overwrite: bool, fresh: bool
    ) -> None:
        super().__init__()
        try:
            self._client = require("distributed", "dask").Client(
                scheduler, timeout=10, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise ConfigError(f"--scheduler {scheduler}: {error}") from None
        self.callback(self._client.close)
        self._scheduler = scheduler
        self.scheduler_lost = False
        self._given = graph
        self._folder = folder
        self._overwrite = overwrite
        nodes = {name: dict(table) for name, table in graph.nodes.items()}
        self.graph = replace(graph, nodes=nodes, run_keys=keys.for_one_run(nodes))
        self._fresh = set(graph.nodes) if fresh else set()
        self._workers: dict[str, str] = {}
        self._lost: set[str] = set()
        self._moved: set[str] = set()
        for names in graph.processes():
            self._place(names)
        self._moved.clear()

    def call(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        async def ask() -> Any:
            return await self._client.run(function, *arguments, workers=[worker])

        if self.scheduler_lost:
            raise _Unreachable
        try:
            return self._client.sync(ask, callback_timeout=_REPLY_SECONDS)[worker]
        except Exception as error:
            self._ask_for_workers()
            if not (self.scheduler_lost or isinstance(error, OSError | KeyError)):
                reason = f"{type(error).__name__}: {error}"
                raise PipelineError(f"the worker {worker} cannot run a node: {reason}") from None
            self._lost.add(worker)
            raise _Unreachable from error

    def _ask_for_workers(self) -> set[str]:
        async def ask() -> Any:
            return await self._client.nthreads()

        try:
            return set(self._client.sync(ask, callback_timeout=_SCHEDULER_SECONDS))
        except Exception:  # Which one Dask raises depends on how far its client has shut down.
            self.scheduler_lost = True
            return set()

    def _require_scheduler(self) -> None:
        if self.scheduler_lost:
            raise PipelineError(
                f"the Dask scheduler at {self._scheduler} was lost, so the nodes will stop within "
                f"{agent.LEASE_SECONDS:g} s; once it is back, the same command resumes"
            )

    def _place(self, names: list[str]) -> str:
        """The worker that they had, else one on the same host, else the least busy."""
        before = self._workers.get(names[0], "")
        deadline = time.monotonic() + _NO_WORKER_SECONDS
        while time.monotonic() < deadline:
            load = Counter(self._workers.values())
            workers = sorted(
                self._ask_for_workers() - self._lost,
                key=lambda w: (w != before, _host(w) != _host(before), load[w], w),
            )
            self._require_scheduler()
            if not workers:
                self._lost.clear()
                time.sleep(_ASK_SECONDS)
                continue
            with suppress(_Unreachable):
                if workers[0] != before:
                    for name in names:
                        self._assign(name, workers[0])
                return workers[0]
        raise PipelineError("giving up: the cluster has no worker that answers")

    def _assign(self, name: str, worker: str) -> None:
        readers = set(self.graph.readers(name))
        if readers and "address" not in self._given.nodes[name]:
            port = self.call(worker, agent.free_port, host := _host(worker))
            address = f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
            self.graph.nodes[name] |= {"address": address, "keys": ""}
            self._moved |= readers
        self._workers[name] = worker

    def start(self, names: list[str]) -> Process:
        worker = self._place(names)
        self._moved -= set(names)
        work = Assignment.of(self.graph, names, self._folder, self._overwrite)
        try:
            identity = self.call(worker, agent.start, work, names[0] in self._fresh)
        except _Unreachable:
            return _RemoteProcess(self, worker, None, names, self._folder)
        self._fresh -= set(names)
        return _RemoteProcess(self, worker, identity, names, self._folder)

    def moved(self) -> set[str]:
        self._require_scheduler()
        moved = self._moved
        self._moved = set()
        return moved

    def clear(self) -> None:
        for name, worker in self._workers.items():
            with suppress(_Unreachable):
                work = Assignment.of(self.graph, [name], self._folder, overwrite=False)
                self.call(worker, agent.discard, work)


def _host(worker: str) -> str:
    return urlsplit(worker).hostname or ""


class _RemoteProcess:
    """A process whose worker does not answer has, as far as anyone can tell, exited with BUSY."""

    def __init__(
        self,
        launcher: DaskLauncher,
        worker: str,
        identity: str | None,
        names: list[str],
        folder: StateFolder,
    ) -> None:
        self._launcher = launcher
        self._worker = worker
        self._identity = identity
        self._names = names
        self._folder = folder
        self._asked = 0.0
        self._code: int | None = None if identity else BUSY
        self._statuses: dict[str, Any] = {}

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._identity and self._launcher.call(
                self._worker, function, self._identity, *arguments
            )
        except _Unreachable:
            self._identity = None
            # With no scheduler, there is nowhere to start it again.
            if self._code is None and not self._launcher.scheduler_lost:
                self._code = BUSY

    def poll(self) -> int | None:
        if self._code is None and time.monotonic() - self._asked > _ASK_SECONDS:
            if answer := self._call(agent.report, self._names):
                self._code, self._statuses, said = answer
                sys.stderr.write(said)
                self._mirror()
            self._asked = time.monotonic()
        return self._code

    def _mirror(self) -> None:
        """Keep a copy here for `streamreg status`, in case the state folder is not shared."""
        for name, status in self._statuses.items():
            if status:
                health.write(self._folder.file(name, "seen"), status)

    def status(self, name: str) -> dict[str, Any] | None:
        self.poll()
        return self._statuses.get(name)

    def order(self, what: str) -> None:
        self._call(agent.order, what)
