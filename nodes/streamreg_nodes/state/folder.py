"""The state folder of a pipeline: what is in it, and who may use it."""

import fcntl
import json
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from streamreg_nodes.errors import BusyError, ConfigError
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.state import records


class StateFolder:
    def __init__(self, graph: Graph, path: Path | None = None) -> None:
        self.graph = graph
        self.path = (path or graph.path.with_name(f"{graph.path.name}.state")).absolute()

    def file(self, node: str, suffix: str) -> Path:
        return self.path / f"{quote(node, safe='')}.{suffix}"

    def files(self, node: str) -> list[Path]:
        """All that the node has stored."""
        prefix = self.file(node, "spool-").name
        spools = [path for path in self.path.glob("*.spool-*") if path.name.startswith(prefix)]
        return [
            *(self.file(node, suffix) for suffix in ("checkpoint", "outputs", "status", "seen")),
            *spools,
        ]

    def _outputs(self, node: str) -> bytes:
        paths = [str(path.resolve()) for path in self.graph.settings(node).writes()]
        return json.dumps(paths).encode()

    def adopt_outputs(self, node: str) -> None:
        records.replace(self.file(node, "outputs"), self._outputs(node))

    def owns_outputs(self, node: str) -> bool:
        """Whether the files that the node is to write are those that an earlier life began."""
        record = self.file(node, "outputs")
        return record.exists() and record.read_bytes() == self._outputs(node)

    def has_lost_outputs(self, node: str) -> bool:
        """Whether its record of the files that it began is damaged, or gone without the rest."""
        try:
            return not isinstance(json.loads(self.file(node, "outputs").read_bytes()), list)
        except FileNotFoundError:
            return self.file(node, "checkpoint").exists()
        except ValueError:
            return True

    def nodes(self) -> set[str]:
        """Those of the config, and those that have left it since they stored something."""
        stored = {unquote(path.stem) for path in self.path.glob("*.outputs")}
        return stored | set(self.graph.nodes)

    @contextmanager
    def locked(self, node: str | None, patience: float) -> Iterator[None]:
        """Hold a node's part of the folder or, with None, the right to supervise it."""
        path = self.path / "run" if node is None else self.file(node, "lock")
        try:
            self.path.mkdir(mode=0o700, exist_ok=True)
            lock = path.open("ab", buffering=0)
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}; name another with --state") from None
        with lock:
            deadline = time.monotonic() + patience
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    holder = path.read_text() or "another process"
                    raise BusyError(
                        f"{self.path} is in use by {holder}: is the pipeline already running?"
                        if node is None
                        else f"node {node!r} is already running, as {holder}; if that has outlived "
                        "its run, end it with kill -KILL"
                    )
                time.sleep(0.02)
            # A full disk is for the checkpoints to report.
            with suppress(OSError):
                lock.truncate(0)
                lock.write(f"PID {os.getpid()} on {socket.gethostname()}".encode())
            yield

    def forget(self, node: str) -> None:
        """Drop the node's progress, but not its claim to its outputs."""
        for path in self.files(node):
            if path.suffix != ".outputs":
                path.unlink(missing_ok=True)

    def discard(self, node: str) -> None:
        for path in self.files(node):
            path.unlink(missing_ok=True)

    def clear(self) -> None:
        """Remove the state of every node at one stroke, and leave any other file alone."""
        ours = {"run"}
        for node in self.nodes():
            ours |= {path.name for path in self.files(node)}
            ours |= {
                self.file(node, suffix).name
                for suffix in ("lock", "checkpoint~", "outputs~", "status~", "seen~")
            }
        if {path.name for path in self.path.iterdir()} <= ours:
            gone = self.path.with_name(f"{self.path.name}.cleared")
            shutil.rmtree(gone, ignore_errors=True)
            with suppress(OSError):  # A mount point cannot be renamed.
                shutil.rmtree(self.path.rename(gone))
        for name in ours:
            (self.path / name).unlink(missing_ok=True)
