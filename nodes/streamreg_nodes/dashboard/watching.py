"""`--dashboard` and `--plot`, as blocks to run a pipeline inside. Neither changes its graph."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event

from streamreg.views.report import MOST_CHANNELS, write_report
from streamreg_nodes.dashboard.assets import plotly_folder
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.receiver import received
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.runtime.recent import LIVE, WHOLE, Reach


@contextmanager
def _page(board: Board, port: int | None, stay: Callable[[], bool]) -> Iterator[None]:
    plotly_folder()
    from streamreg_nodes.dashboard.server import Server

    with closing(Server(board, port)):
        yield
        # A short run is over before anyone has looked, but a script must be able to go on.
        if all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)) and stay():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                print("streamreg: finished; the dashboard stays until Ctrl-C", file=sys.stderr)
                Event().wait()


def run_watched(run: Callable[[], int], graph: Graph, wanted: bool, port: int | None) -> int:
    """Call what runs a graph's processes and gives an exit status, with a page if one is wanted."""
    if not wanted and port is None:
        return run()
    board = Board(graph.nodes)
    with _page(board, port, lambda: not status), received(board):
        status = run()
    return status


def _board(pipeline: Inline, reach: Reach) -> Board:
    """In one thread, blocks need no copying."""
    board = Board(pipeline.graph.nodes, reach)
    for name in (graph := pipeline.graph).nodes:
        shown = name if graph.readers(name) else graph.inputs(name)["input"]
        pipeline.watch(shown, board.follow(name, pipeline.output(shown)).see)
    return board


@contextmanager
def served(pipeline: Inline, port: int | None) -> Iterator[None]:
    with _page(_board(pipeline, LIVE), port, lambda: not pipeline.winding_down()):
        yield
        # The output must be complete before any wait.
        pipeline.close()


@contextmanager
def plotted(pipeline: Inline, name: str, path: Path, title: str) -> Iterator[None]:
    """Write the views of a node once the pipeline has run."""
    board = _board(pipeline, WHOLE)
    yield
    drawn = name, pipeline.graph.inputs(name).get("input", name)
    if not all(board.streams[each].whole for each in drawn):
        title += " (the last part of the run)"
    channels = board.channels(name) or [""]
    sections = {c: board.views(name, k) for k, c in enumerate(channels[:MOST_CHANNELS])}
    write_report(path, title, sections, len(channels))
