"""`--dashboard` and `--plot` for a pipeline in one thread, whose blocks need no copying."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streamreg.views.report import MOST_CHANNELS, write_report
from streamreg_nodes.dashboard.board import Board
from streamreg_nodes.dashboard.options import STAYING, someone_is_watching
from streamreg_nodes.dashboard.recent import LIVE, WHOLE, Reach
from streamreg_nodes.runtime.inline import Inline


def _board(pipeline: Inline, reach: Reach) -> Board:
    board = Board(pipeline.graph.nodes, reach)
    for name in filter(pipeline.graph.consumers, pipeline.graph.nodes):
        pipeline.watch(name, board.follow(name, pipeline.output(name)).see)
    return board


@contextmanager
def served(pipeline: Inline, port: int | None) -> Iterator[None]:
    """Serve the page while the pipeline runs and, at a terminal, until Ctrl-C."""
    from streamreg_nodes.dashboard.server import Server

    with ExitStack() as cleanup:
        cleanup.callback(Server(_board(pipeline, LIVE), port).close)
        yield
        if someone_is_watching() and not pipeline.winding_down():
            # The output is complete on disk before the wait.
            pipeline.close()
            print(STAYING, file=sys.stderr)
            pipeline.wind_down.wait()
            pipeline.wind_down.clear()


@contextmanager
def plotted(pipeline: Inline, name: str, path: Path, title: str) -> Iterator[None]:
    """Write the views of a node once the pipeline has run."""
    board = _board(pipeline, WHOLE)
    yield
    if not all(
        board.streams[each].whole for each in (name, pipeline.graph.inputs(name).get("input", name))
    ):
        title += " (the last part of the run)"
    channels = board.channels(name) or [""]
    sections = {c: board.views(name, k) for k, c in enumerate(channels[:MOST_CHANNELS])}
    write_report(path, title, sections, len(channels))
