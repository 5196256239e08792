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
from streamreg_nodes.runtime import interrupts, logs
from streamreg_nodes.runtime.agent import LEASE_SECONDS
from streamreg_nodes.runtime.processes import Launcher, LocalLauncher
from streamreg_nodes.runtime.watch import ProcessWatch
from streamreg_nodes.runtime.worker import ABORT_SECONDS, WIND_DOWN_SECONDS
from streamreg_nodes.state import checkpoint, health, resuming, spool
from streamreg_nodes.state.folder import StateFolder

_TICK_SECONDS = 0.05
_SURVIVOR_SECONDS = 5.0  # for the nodes of a supervisor that was killed to end
_log = logging.getLogger("streamreg")


def prepare(
    folder: StateFolder,
    names: list[str],
    overwrite: bool,
    fresh: bool,
    patience: float = _SURVIVOR_SECONDS,
) -> None:
    """Refuse state and outputs that these nodes could not use, and earlier lives that go on."""
    graph = folder.graph
    began = [name for name in names if folder.file(name, "checkpoint").exists()]
    if not fresh:
        for name in began:
            resuming.vetted(folder, name)
    lost = [name for name in names if folder.has_lost_outputs(name)]
    for name in () if overwrite else lost:
        _refuse_unclaimed(folder, name, resumes=name in began and not fresh)
    check_places(graph, [name for name in names if not folder.owns_outputs(name)], overwrite)
    for name in began:
        with folder.locked(name, patience):
            if fresh:
                resuming.forget(folder, name)
            elif saved := checkpoint.load(folder, name):
                spool.check(folder, name, saved.sequence)
                if name in lost:
                    folder.adopt_outputs(name)
    if began and not fresh:
        _log.warning("resuming the interrupted run in %s", folder.path)


def _refuse_unclaimed(folder: StateFolder, name: str, resumes: bool) -> None:
    record = folder.file(name, "outputs")
    fault = "damaged" if record.exists() else "missing"
    remedy = "if it is, pass --overwrite to resume" if resumes else "pass --overwrite to replace it"
    for path in filter(Path.exists, folder.graph.settings(name).writes()):
        raise ConfigError(
            f"{record} is {fault}, so it is not known whether {path} is the interrupted run's; "
            f"{remedy}"
        )


def run(
    graph: Graph,
    overwrite: bool = False,
    fresh: bool = False,
    state: Path | None = None,
    scheduler: str | None = None,
    metrics: int | None = None,
) -> int:
    """Check and run a pipeline. Returns 0, or 130 if interrupted; raises if a node fails."""
    logs.configure()
    check(graph)
    for name in graph.nodes:
        keys.gate_of(graph, name)
        for source in graph.inputs(name).values():
            keys.reader_options(graph, name, source)
    folder = StateFolder(graph, state)
    watches: list[ProcessWatch] = []
    with ExitStack() as cleanup:
        cleanup.enter_context(folder.locked(None, 0))
        cleanup.callback(_clear_if_unused, folder)
        patience = _SURVIVOR_SECONDS + (LEASE_SECONDS if scheduler else 0)
        prepare(folder, list(graph.nodes), overwrite, fresh, patience)
        launcher: Launcher = LocalLauncher(graph, folder, overwrite)
        if scheduler:
            from streamreg_nodes.runtime.cluster import DaskLauncher

            launcher = cleanup.enter_context(
                DaskLauncher(scheduler, graph, folder, overwrite, fresh)
            )
        if metrics is not None:
            _serve_metrics(graph, watches, metrics, cleanup)
        caught = _count_interrupts(cleanup)
        watches += [ProcessWatch(launcher, names) for names in graph.processes()]
        try:
            _keep_alive(launcher, watches, caught)
            if not all(watch.done() for watch in watches):
                _wind_down(graph, watches, lambda: len(caught) > 1)
                return INTERRUPTED
        finally:
            _end(watches)
            _tell_losses(watches)
        launcher.clear()
        for removed in folder.nodes() - set(graph.nodes):
            resuming.forget(folder, removed)
        folder.clear()
        return 0


def _keep_alive(launcher: Launcher, watches: list[ProcessWatch], caught: list[int]) -> None:
    """Until all nodes are done, or a signal has been caught."""
    while not caught and not all(watch.done() for watch in watches):
        for watch in watches:
            watch.tend()
        moved = launcher.moved()
        for watch in watches:
            if moved & set(watch.names):
                watch.restart()
        time.sleep(_TICK_SECONDS)


def _tell_losses(watches: list[ProcessWatch]) -> None:
    """Over the whole run. A node that gives a warning has told it by itself, for its last life."""
    for watch in watches:
        for name in watch.names:
            status = (watch.process and watch.process.status(name)) or watch.statuses.get(name, {})
            if not status.get("warning") and (loss := health.loss(status)):
                _log.warning("%s", f"node {name!r}: {loss}")


def _clear_if_unused(folder: StateFolder) -> None:
    """A run that was refused leaves nothing behind."""
    if folder.path.is_dir() and not any(folder.path.glob("*.outputs")):
        folder.clear()


def _count_interrupts(cleanup: ExitStack) -> list[int]:
    caught: list[int] = []
    for number, before in interrupts.catch(lambda number, _: caught.append(number)).items():
        cleanup.callback(signal.signal, number, before)
    return caught


def _serve_metrics(
    graph: Graph, watches: list[ProcessWatch], port: int, cleanup: ExitStack
) -> None:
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


def _wind_down(graph: Graph, watches: list[ProcessWatch], impatient: Callable[[], bool]) -> None:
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


def _end(watches: list[ProcessWatch]) -> None:
    processes = [watch.process for watch in watches if watch.process]
    for process in processes:
        process.order("abort")
    deadline = time.monotonic() + ABORT_SECONDS
    while any(process.poll() is None for process in processes) and time.monotonic() < deadline:
        time.sleep(_TICK_SECONDS / 5)
    for process in processes:
        process.order("kill")
