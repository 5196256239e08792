"""`--dashboard` and `--plot`, as blocks to run a pipeline inside. Neither changes its graph."""

import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event

from streamreg.views.report import MOST_CHANNELS, channel_notes, write_report
from streamreg.views.results import Section
from streamreg_nodes.dashboard.assets import plotly_folder
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.gathering import SampleGathering
from streamreg_nodes.dashboard.receiver import received
from streamreg_nodes.dashboard.snapshot import gathering_for
from streamreg_nodes.errors import INTERRUPTED, Aborted
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.graph.provenance import seasons_of
from streamreg_nodes.runtime import interrupts
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.runtime.pulse import Vitals

_STOPPED = Vitals("stopped", "the run was interrupted")


@contextmanager
def _page(board: Board, port: int | None, interrupted: Callable[[], bool]) -> Iterator[None]:
    plotly_folder()
    from streamreg_nodes.dashboard.server import Server

    with closing(Server(board, port)):
        try:
            with interrupts.unwrapped():
                yield
        except BaseException as error:
            stopped = interrupted() or isinstance(
                error, Aborted | KeyboardInterrupt | BrokenPipeError
            )
            board.health.outcome = _STOPPED if stopped else Vitals("failed", str(error))
            raise
        board.health.outcome = _STOPPED if interrupted() else Vitals("ended")
        # A short run is over before anyone has looked, but a script must be able to go on.
        at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        if at_terminal and not interrupted():
            _stay()


def _stay() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print("streamreg: finished; the dashboard stays until Ctrl-C", file=sys.stderr)
        Event().wait()


def run_watched(
    run: Callable[[], int],
    graph: Graph,
    wanted: bool,
    port: int | None,
    notes: Mapping[str, str] | None = None,
) -> int:
    """Call what runs a graph's processes and gives an exit status, with a page if one is wanted."""
    if not wanted and port is None:
        return run()
    board = Board(graph, graph.path.stem, notes)
    status = 0
    with _page(board, port, lambda: status == INTERRUPTED), received(board):
        status = run()
    return status


@contextmanager
def inline_page(pipeline: Inline, title: str, port: int | None) -> Iterator[Board]:
    """A page for a pipeline that has yet to be built. Its board is then to `follow` it."""
    board = Board(pipeline.graph, title)
    with _page(board, port, pipeline.winding_down):
        yield board


@contextmanager
def plotted(pipeline: Inline, name: str, path: Path, title: str) -> Iterator[None]:
    """Write the report of a node once the pipeline has run."""
    stream = pipeline.output(name)
    count = max(len(stream.channels), 1)
    channels = range(min(count, MOST_CHANNELS))
    watch = _watch_samples if stream.type == "samples" else _watch_results
    sections = watch(pipeline, name, channels)
    yield
    write_report(path, title, sections(), channel_notes(len(channels), count))


def _watch_samples(pipeline: Inline, name: str, channels: range) -> Callable[[], list[Section]]:
    signals = SampleGathering(pipeline.output(name), channels, pipeline.graph.settings(name).kind)
    pipeline.watch(name, signals.see)
    return signals.sections


def _watch_results(pipeline: Inline, name: str, channels: range) -> Callable[[], list[Section]]:
    graph = pipeline.graph
    source = graph.inputs(name)["input"]
    gathering = gathering_for(graph, name, pipeline.output(name), pipeline.output(source), channels)
    pipeline.watch(source, gathering.see_samples)
    pipeline.watch(name, gathering.see_results)
    # An array's eigenvalues and weights are in the streams before its results.
    board = Board(graph, "")
    if "weights" in graph.inputs(name):
        board.follow(pipeline)

    def sections() -> list[Section]:
        gathering.seasons = seasons_of(pipeline.node(name))
        made = gathering.sections()
        if board.streams:
            for channel, section in enumerate(made):
                section.views += board.snapshot().array_views(name, channel)
        return made

    return sections
