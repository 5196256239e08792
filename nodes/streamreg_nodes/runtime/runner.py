"""The life of one node: restore, take a block, step, send the results, checkpoint."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Event

import zmq

from streamreg_nodes.errors import Aborted, PipelineError, Superseded
from streamreg_nodes.graph.check import check_outputs_are_new
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.links import POLL_MS, Links
from streamreg_nodes.runtime.previews import previewing
from streamreg_nodes.runtime.recovery import Checkpointer
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.runtime.transport import Inlet
from streamreg_nodes.state import checkpoint, outputs, resuming
from streamreg_nodes.state.folder import StateFolder
from streamreg_nodes.state.health import Health
from streamreg_nodes.state.spool import Spool
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.messages import Block, Data, Stream

_LOCK_SECONDS = 5.0  # an earlier life of the node may still be on its way out
_BUSY_SECONDS = 0.004  # between a busy node's looks at its links, and so the age of a batch
_CHECKPOINT_PATIENCE_SECONDS = 1.0
_GREETING_SECONDS = 2.0  # for the consumers of a finished node to connect
_PARTING_SECONDS = 30.0  # for its producers to finish
_log = logging.getLogger("streamreg")


@dataclass
class Signals:
    wind_down: Event = field(default_factory=Event)
    """Sources stop, and what is on its way is finished and stored."""
    abort: Event = field(default_factory=Event)


class Runner:
    """Runs one node to its end, and is that node's `Host`."""

    def __init__(
        self, graph: Graph, name: str, folder: StateFolder, signals: Signals, overwrite: bool
    ) -> None:
        self._graph = graph
        self._name = name
        self._folder = folder
        self._signals = signals
        self._settings = graph.settings(name)
        self.overwrite = overwrite
        self._is_source = not graph.inputs(name)
        self._more_at_hand = vars(self._settings).get("pace") == "max"
        """The next step needs no wait, so a block may be held to share its message."""
        self._attended = 0.0
        self._show: Callable[[Block], None] | None = None

    def run(self, on_built: Callable[[], None]) -> None:
        with self._folder.locked(self._name, _LOCK_SECONDS):
            while True:
                try:
                    return self._live(on_built)
                except Superseded:
                    _log.warning("node %r starts again, since its input did", self._name)
                    resuming.forget(self._folder, self._name)

    def _live(self, on_built: Callable[[], None]) -> None:
        with ExitStack() as cleanup:
            self._begin(cleanup)
            try:
                if not self._keeper.saved.done:
                    self._work(on_built)
            finally:
                self._settle_replaced()
            self._part()

    def _begin(self, cleanup: ExitStack) -> None:
        folder = self._folder
        name = self._name
        self.overwrite |= folder.owns_outputs(name)
        if not self.overwrite:
            check_outputs_are_new(self._graph, name)
        saved, self._has_newcomers = resuming.begin(folder, name)
        self._show = None
        self._health = cleanup.enter_context(Health(folder.file(name, "status")))
        self._links = Links(self._graph, name, saved, self._signals.abort, cleanup)
        self._spool = None
        if self._graph.kind(name).described_on_open:
            self._spool = Spool(folder, name, saved.sequence)
            cleanup.callback(self._spool.close)
        interval = self._settings.checkpoint_seconds
        disk = cleanup.enter_context(ThreadPoolExecutor(1))
        self._keeper = Checkpointer(saved, self._save, self._links, self._spool, interval, disk)
        if self._links.outlet and saved.output:
            self._links.outlet.describe(saved.output, saved.first, saved.late)

    def _save(self, pending: checkpoint.Checkpoint) -> None:
        checkpoint.save(self._folder, self._name, pending)
        self._health.durable = pending.sequence + sum(pending.consumed.values())

    def _work(self, on_built: Callable[[], None]) -> None:
        keeper = self._keeper
        outlet = self._links.outlet
        streams = keeper.saved.streams or self._meet_inputs()
        stage = Stage(self._graph, self._name, streams, self)
        if keeper.saved.stage:
            stage.set_state(keeper.saved.stage)
        elif keeper.saved.replaced is None and (paths := self._settings.writes()):
            kept = {path: outputs.set_aside(path) for path in paths if self.overwrite}
            keeper.amend(replaced={str(path): str(old) for path, old in kept.items() if old})
        on_built()
        if not self._resend(stage):
            if self._spool and keeper.saved.output:
                stage.node.output = keeper.saved.output
            stage.open()
            try:
                blocks = stage.described(stage.blocks(partial(self._take, stage)))
                self._stream_through(stage, self._describe(stage, streams), blocks)
            except Aborted:
                # Viewers should not be left waiting for a run that was told to stop.
                if self.winding_down() and not outlet:
                    stage.node.finish()
                raise
            finally:
                stage.close()
            self._send(Block(stage.stop, {}, last=True))
        keeper.snapshot(lambda: None, done=True)
        self._wait(lambda: not keeper.pending)

    def _meet_inputs(self) -> dict[str, Stream]:
        """Wait until each has described its stream."""
        keeper = self._keeper
        inlets = self._links.inlets
        streams = {port: self._stream(inlet) for port, inlet in inlets.items()}
        keeper.saved = replace(keeper.saved, streams=streams)
        if joins := [inlet.joined for inlet in inlets.values() if inlet.joined]:
            if any(notice.late for notice in joins):
                _log.warning("node %r starts from now, and not from the first sample", self._name)
                first = resuming.new_numbering()
                keeper.saved = replace(keeper.saved, first=first, sequence=first, late=True)
                if self._links.outlet:
                    self._links.outlet.renumber(first)
            # Its next life must join at the same place, to send the same blocks.
            keeper.amend(consumed={port: inlet.receiver.consumed for port, inlet in inlets.items()})
        return streams

    def _settle_replaced(self) -> None:
        """What `--overwrite` replaces is deleted only once its successor is complete."""
        saved = self._keeper.saved
        for path, old in (saved.replaced or {}).items():
            if saved.done:
                Path(old).unlink(missing_ok=True)
            else:
                outputs.say_kept(Path(path), Path(old))

    def _resend(self, stage: Stage) -> bool:
        """Offer what a live source had taken before a crash. True if that reaches its end."""
        if not (self._spool and self._spool.recovered and self._links.outlet):
            return False
        for frames in self._spool.recovered:
            message = codec.decode_data(frames)
            self._keeper.saved = replace(
                self._keeper.saved, output=message.stream or self._keeper.saved.output
            )
            self._links.outlet.offer(frames, message.block.nbytes)
        self._spool.recovered.clear()
        stage.stop = message.block.stop
        stage.node.set_state({**stage.node.get_state(), "position": stage.stop})
        return message.block.last

    def _describe(self, stage: Stage, streams: dict[str, Stream]) -> Stream:
        keeper = self._keeper
        output = stage.node.output
        if (outlet := self._links.outlet) and output:
            if not outlet.sender.sequence:
                self._send(Block(0, {}), output)
            elif self._spool and not keeper.saved.output:
                # With no message 0 in the spool, nothing else could tell what the samples are.
                keeper.amend(output=output)
            keeper.saved = replace(keeper.saved, output=keeper.saved.output or output)
            outlet.describe(keeper.saved.output or output, keeper.saved.first, keeper.saved.late)
        stream = output or next(iter(streams.values()))
        self._health.begin(stage.node, stage.stop, stream.sample_rate)
        return stream

    def _stream_through(self, stage: Stage, stream: Stream, blocks: Iterator[Block]) -> None:
        keeper = self._keeper
        health = self._health
        with previewing(self._name, stream, sink=not self._links.outlet) as self._show:
            for block in blocks:
                self._send(block)
                if self._is_source:
                    health.count_losses(block)
                    self._attend(stage)
                self._note(block)
        if self._is_source and self.winding_down():
            # The stream has not ended, and the same command will continue it.
            keeper.snapshot(stage.get_state)
            self._wait(lambda: not keeper.pending)
            stage.node.finish()
            raise Aborted
        stage.node.finish()

    def _part(self) -> None:
        """Stay while a neighbour that starts again might need to hear that this node is done."""
        self._health.state = "done"
        outlet = self._links.outlet
        began = time.monotonic()
        greeting = _PARTING_SECONDS if self._has_newcomers else _GREETING_SECONDS
        while True:
            waited = time.monotonic() - began
            told = not outlet or outlet.say_done() or waited > greeting
            heard = all(inlet.producer_done for inlet in self._links.inlets.values())
            if told and (heard or waited > _PARTING_SECONDS):
                return
            try:
                self._serve()
            except Aborted:
                return

    def _stream(self, inlet: Inlet) -> Stream:
        self._wait(lambda: bool(inlet.receiver.waiting or inlet.joined))
        if inlet.stream is None:
            raise PipelineError("an input did not begin by describing its stream")
        if not inlet.joined:
            inlet.take()
        return inlet.stream

    def _take(self, stage: Stage, port: str) -> Block:
        inlet = self._links.inlets[port]
        # Also reads what came during a long step, so that the node does not pass for idle.
        self._attend(stage)
        while not inlet.receiver.waiting:
            self._checkpoint(stage, idle=True)
            self._serve()
        block = inlet.take()
        self._more_at_hand = bool(inlet.receiver.waiting)
        if not self._links.outlet:
            self._note(block)
        return block

    def _note(self, block: Block) -> None:
        """How far the node has come: by its output or, in a sink, by its input."""
        self._health.see(block)
        if self._show:
            self._show(block)

    def _attend(self, stage: Stage) -> None:
        """Between the steps of a node that has no need to wait, see to links and checkpoints."""
        if (now := time.monotonic()) - self._attended > _BUSY_SECONDS:
            self._attended = now
            self._serve(0)
            self._checkpoint(stage, idle=False)

    def _checkpoint(self, stage: Stage, idle: bool) -> None:
        if self._keeper.wanted(idle):
            self._keeper.snapshot(stage.get_state)

    def _send(self, block: Block, stream: Stream | None = None) -> None:
        if not (outlet := self._links.outlet):
            return
        now = time.monotonic()
        if self._spool or stream:
            frames = codec.encode_data(Data(outlet.sender.sequence, stream, block))
            if self._spool:
                self._spool.append(frames)
            outlet.offer(frames, block.nbytes)
        else:
            outlet.put(block, hold=self._more_at_hand)
        if now - self._health.alive > _BUSY_SECONDS:
            self._serve(0)
        # A join may need one more block before it can checkpoint, so that wait has an end.
        while outlet.lacks_credit or (
            outlet.keeps_too_much and time.monotonic() - now < _CHECKPOINT_PATIENCE_SECONDS
        ):
            self._serve()

    def _wait(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self._serve()

    def _serve(self, milliseconds: int = POLL_MS) -> None:
        # Nothing wakes a poll when a checkpoint has been written.
        self._links.serve(min(milliseconds, 1) if self._keeper.writing else milliseconds)
        self._keeper.commit_if_ready()
        self._health.alive = time.monotonic()

    def serve(self, socket_type: int, options: dict[int, int]) -> zmq.Socket[bytes]:
        return self._links.bind(socket_type, options)

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._serve(0)
        while (left := deadline - time.monotonic()) > 0 and not self.winding_down():
            # A poll counts whole milliseconds, which is too coarse for a block every one of them.
            if left < 0.002:
                time.sleep(left)
            else:
                self._serve(min(int(left * 1000) - 1, POLL_MS))

    def winding_down(self) -> bool:
        return self._signals.wind_down.is_set()
