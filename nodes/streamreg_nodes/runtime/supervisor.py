"""Starts a pipeline's processes, keeps them alive, and sees that they all end."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from streamreg_nodes.errors import INTERRUPTED, ConfigError
from streamreg_nodes.graph import keys
from streamreg_nodes.graph.check import check, check_places
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime import logs
from streamreg_nodes.runtime.processes import Launcher, LocalLauncher
from streamreg_nodes.runtime.runner import LOCK_SECONDS
from streamreg_nodes.runtime.watch import Watch
from streamreg_nodes.runtime.worker import ABORT_SECONDS, WIND_DOWN_SECONDS
from streamreg_nodes.state import checkpoint
from streamreg_nodes.state.folder import StateFolder

_TICK_SECONDS = 0.05
_log = logging.getLogger("streamreg")


def prepare(
    graph: Graph, names: list[str], folder: StateFolder, overwrite: bool, fresh: bool
) -> None:
    """Refuse state and outputs that these nodes could not use."""
    began = [name for name in names if folder.file(name, "checkpoint").exists()]
    for name in () if fresh else began:
        checkpoint.load(folder, name)
    check_places(graph, [name for name in names if not folder.owns_outputs(name)], overwrite)
    for name in began if fresh else ():
        with folder.locked(name, LOCK_SECONDS):
            folder.forget(name)
    if began and not fresh:
        _log.warning("resuming the interrupted run in %s", folder.path)


def run(
    graph: Graph, overwrite: bool = False, fresh: bool = False, state: Path | None = None,
    scheduler: str | None = None, metrics: int | None = None,
) -> int:  # fmt: skip
    """Check and run a pipeline. Returns 0, or 130 if interrupted; raises if a node fails."""
    logs.configure()
    check(graph)
    for name in graph.nodes:
        keys.Gate(graph, name)
        for source in graph.inputs(name).values():
            keys.reader_options(graph, name, source)
    folder = StateFolder(graph, state)
    watches = list[Watch]()
    with ExitStack() as cleanup:
        cleanup.enter_context(folder.locked(None, 0))
        cleanup.callback(_clear_if_unused, folder)
        prepare(graph, list(graph.nodes), folder, overwrite, fresh)
        launcher: Launcher = LocalLauncher(graph, folder, overwrite)
        if scheduler:
            from streamreg_nodes.runtime.cluster import DaskLauncher

            launcher = cleanup.enter_context(
                DaskLauncher(scheduler, graph, folder, overwrite, fresh)
            )
        if metrics is not None:
            _serve_metrics(graph, watches, metrics, cleanup)
        interrupts = _count_interrupts(cleanup)
        watches += [Watch(launcher, names) for names in graph.processes()]
        try:
            while not interrupts and not all(watch.done() for watch in watches):
                for watch in watches:
                    watch.tend()
                moved = launcher.moved()
                for watch in watches:
                    if moved & set(watch.names):
                        watch.restart()
                time.sleep(_TICK_SECONDS)
            if not all(watch.done() for watch in watches):
                _wind_down(graph, watches, lambda: len(interrupts) > 1)
                return INTERRUPTED
        finally:
            _end(watches)
        launcher.clear()
        folder.clear()
        return 0


def _clear_if_unused(folder: StateFolder) -> None:
    """A run that was refused leaves nothing behind."""
    if folder.path.is_dir() and not any(folder.path.glob("*.outputs")):
        folder.clear()


def _count_interrupts(cleanup: ExitStack) -> list[int]:
    interrupts: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            before = signal.signal(number, lambda caught, _: interrupts.append(caught))
            cleanup.callback(signal.signal, number, before)
    return interrupts


def _serve_metrics(graph: Graph, watches: list[Watch], port: int, cleanup: ExitStack) -> None:
    from prometheus_client import start_http_server

    from streamreg_nodes.state.overview import Statuses, overview, registry

    def rows() -> Statuses:
        return overview(graph, {n: s for w in watches for n, s in w.statuses.copy().items()}.get)

    try:
        server, _ = start_http_server(port, "127.0.0.1", registry(rows))
    except OSError as error:
        raise ConfigError(f"--metrics {port}: {error.strerror}") from None
    cleanup.callback(server.server_close)
    cleanup.callback(server.shutdown)


def _wind_down(graph: Graph, watches: list[Watch], impatient: Callable[[], bool]) -> None:
    """A source stops once all that it has sent is durable at the end of the pipeline."""
    running = [(watch.names, watch.process) for watch in watches if watch.process]
    for _, process in running:
        process.order("wind down")
    sources = [(p, name) for names, p in running for name in names if not graph.inputs(name)]
    deadline = time.monotonic() + WIND_DOWN_SECONDS
    while time.monotonic() < deadline and not impatient():
        states = {(process.status(name) or {}).get("state") for process, name in sources}
        if states <= {"down", "done"}:
            return
        time.sleep(_TICK_SECONDS)


def _end(watches: list[Watch]) -> None:
    processes = [watch.process for watch in watches if watch.process]
    for process in processes:
        process.order("abort")
    deadline = time.monotonic() + ABORT_SECONDS
    while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
        time.sleep(_TICK_SECONDS / 5)
    for process in processes:
        process.order("kill")
