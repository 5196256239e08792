"""Node processes on this machine."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol, Self

from streamreg_nodes.graph.config import Graph
from streamreg_nodes.state import health
from streamreg_nodes.state.folder import StateFolder


class Process(Protocol):
    def poll(self) -> int | None:
        """The exit status, negative for a signal; None while it runs."""

    def status(self, name: str) -> dict[str, Any] | None: ...

    def order(self, what: str) -> None:
        """ "wind down", "abort" or "kill"."""


class Launcher(Protocol):
    """Where processes run."""

    graph: Graph

    def start(self, names: list[str]) -> Process: ...

    def moved(self) -> set[str]:
        """The nodes that must start again because a source of theirs has a new address.

        Raises PipelineError if no process can be reached any more.
        """

    def clear(self) -> None:
        """Remove what a finished run has left anywhere but in the supervisor's own folder."""


@dataclass(frozen=True)
class Assignment:
    """All that a process needs to run its nodes. Dask logs its repr, which so holds no secret."""

    path: str
    state: str
    names: list[str]
    overwrite: bool
    versions: dict[str, str | None]
    nodes: dict[str, dict[str, Any]] = field(repr=False)
    keys: dict[str, list[str]] = field(repr=False)

    @classmethod
    def of(cls, graph: Graph, names: list[str], folder: StateFolder, overwrite: bool) -> Self:
        keys = {
            name: [public, secret if name in names else ""]
            for name, (public, secret) in graph.run_keys.items()
        }
        return cls(
            str(graph.path), str(folder.path), names, overwrite, graph.versions, graph.nodes, keys
        )

    def folder(self) -> StateFolder:
        graph = Graph(Path(self.path), self.nodes, run_keys=self.keys, versions=self.versions)
        return StateFolder(graph, Path(self.state))


class LocalProcess:
    def __init__(self, work: Assignment, errors: IO[bytes] | None = None) -> None:
        self.folder = work.folder()
        # Its standard input carries orders, so a node that reads ours gets it under another number.
        reads = any(work.nodes[name].get("url") == "-" for name in work.names)
        stdin = os.dup(0) if reads else None
        # In its own session Ctrl-C does not reach it, so the supervisor sets the order of things.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "streamreg_nodes.runtime.worker"],
            stdin=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
            pass_fds=[] if stdin is None else [stdin],
        )
        if stdin is not None:
            os.close(stdin)
        self._tell(json.dumps([vars(work), stdin], default=str).encode())

    def _tell(self, line: bytes) -> None:
        if self._child.stdin and not self._child.stdin.closed:
            with suppress(BrokenPipeError):
                self._child.stdin.write(line + b"\n")
                self._child.stdin.flush()

    def poll(self) -> int | None:
        return self._child.poll()

    def status(self, name: str) -> dict[str, Any] | None:
        status = health.read(self.folder.file(name, "status"))
        return status if status and status["pid"] == self._child.pid else None

    def order(self, what: str) -> None:
        if what == "wind down":
            self._tell(b"")
            return
        with suppress(BrokenPipeError):
            assert self._child.stdin
            self._child.stdin.close()
        if what == "kill":
            self._child.kill()
            self._child.wait()


class LocalLauncher:
    def __init__(self, graph: Graph, folder: StateFolder, overwrite: bool) -> None:
        self.graph = graph
        self._folder = folder
        self._overwrite = overwrite

    def start(self, names: list[str]) -> Process:
        return LocalProcess(Assignment.of(self.graph, names, self._folder, self._overwrite))

    def moved(self) -> set[str]:
        return set()

    def clear(self) -> None:
        pass
