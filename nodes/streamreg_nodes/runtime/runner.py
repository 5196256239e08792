"""The life of one node: restore, take a block, step, send the results, checkpoint."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event

import zmq

from streamreg.core.types import State
from streamreg_nodes.errors import Aborted, Superseded
from streamreg_nodes.graph.check import check_outputs_are_new
from streamreg_nodes.runtime import neighbours
from streamreg_nodes.runtime.links import POLL_MS, Links
from streamreg_nodes.runtime.previews import previewing
from streamreg_nodes.runtime.recovery import Checkpointer
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.state import checkpoint, outputs, resuming
from streamreg_nodes.state.folder import StateFolder
from streamreg_nodes.state.health import Health
from streamreg_nodes.state.spool import Spool
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.messages import Block, Data, Stream

_LOCK_SECONDS = 5.0  # an earlier life of the node may still be on its way out
_BUSY_SECONDS = 0.004  # between a busy node's looks at its links, and so the age of a batch
_CHECKPOINT_PATIENCE_SECONDS = 1.0
_log = logging.getLogger("streamreg")


@dataclass
class Signals:
    wind_down: Event = field(default_factory=Event)
    """Sources stop, and what is on its way is finished and stored."""
    abort: Event = field(default_factory=Event)


def run_to_end(
    folder: StateFolder, name: str, signals: Signals, overwrite: bool, on_built: Callable[[], None]
) -> None:
    """Raises Aborted if the node is stopped first."""
    with folder.locked(name, _LOCK_SECONDS):
        while True:
            try:
                with ExitStack() as cleanup:
                    return Runner(folder, name, signals, overwrite, cleanup).run(on_built)
            except Superseded:
                _log.warning("node %r starts again, since its input did", name)
                resuming.forget(folder, name)


class Runner:
    """One life of a node, and that node's `Host`. All that it opens is closed by `cleanup`."""

    def __init__(
        self, folder: StateFolder, name: str, signals: Signals, overwrite: bool, cleanup: ExitStack
    ) -> None:
        graph = folder.graph
        self._folder = folder
        self._name = name
        self._signals = signals
        self._settings = graph.settings(name)
        self.overwrite = overwrite or folder.owns_outputs(name)
        if not self.overwrite:
            check_outputs_are_new(graph, name)
        saved, self._has_newcomers = resuming.begin(folder, name)
        self._health = cleanup.enter_context(Health(folder.file(name, "status"), graph.depth(name)))
        self._links = Links(graph, name, saved, signals.abort, cleanup)
        self._spool = None
        if graph.kind(name).described_on_open:
            self._spool = Spool(folder, name, saved.sequence)
            cleanup.callback(self._spool.close)
        interval = self._settings.checkpoint_seconds
        self._checkpointer = Checkpointer(saved, self._save, self._links, self._spool, interval)
        cleanup.callback(self._checkpointer.close)
        self._is_source = not graph.inputs(name)
        self._more_at_hand = vars(self._settings).get("pace") == "max"
        """The next step needs no wait, so a block may be held to share its message."""
        self._attended = 0.0
        self._preview: Callable[[Block], None] | None = None

    def run(self, on_built: Callable[[], None]) -> None:
        self._tell_output()
        try:
            if not self._checkpointer.saved.done:
                stage = self._restored_stage()
                on_built()
                if not self._resend(stage):
                    self._work(stage)
                self._checkpoint_now(lambda: None, done=True)
        finally:
            self._settle_replaced()
        self._health.state = "done"
        neighbours.part(self._links, self._serve, self._has_newcomers)

    def _save(self, pending: checkpoint.Checkpoint) -> None:
        checkpoint.save(self._folder, self._name, pending)
        self._health.durable = pending.sequence + sum(pending.consumed.values())

    def _restored_stage(self) -> Stage:
        if not self._checkpointer.saved.streams:
            neighbours.meet(self._name, self._links, self._checkpointer, self._serve)
        saved = self._checkpointer.saved
        stage = Stage(self._folder.graph, self._name, saved.streams, self)
        if saved.stage:
            stage.set_state(saved.stage)
        elif saved.replaced is None and (paths := self._settings.writes()):
            kept = {path: outputs.set_aside(path) for path in paths if self.overwrite}
            self._checkpointer.store(replaced={str(p): str(old) for p, old in kept.items() if old})
        return stage

    def _settle_replaced(self) -> None:
        """What `--overwrite` replaces is deleted only once its successor is complete."""
        saved = self._checkpointer.saved
        for path, old in (saved.replaced or {}).items():
            if saved.done:
                outputs.delete(Path(old))
            else:
                outputs.say_kept(Path(path), Path(old))

    def _resend(self, stage: Stage) -> bool:
        """Offer what a live source had taken before a crash. True if that reaches its end."""
        if not (self._spool and self._spool.recovered and self._links.outlet):
            return False
        for frames in self._spool.recovered:
            message = codec.decode_data(frames)
            if message.stream:
                self._checkpointer.note(output=message.stream)
            self._links.outlet.offer(frames, message.block.nbytes)
        self._spool.recovered.clear()
        stage.stop = message.block.stop
        stage.node.set_state({**stage.node.get_state(), "position": stage.stop})
        return message.block.last

    def _work(self, stage: Stage) -> None:
        if self._spool and (earlier := self._checkpointer.saved.output):
            stage.node.output = earlier
        stage.open()
        try:
            blocks = stage.described(stage.blocks(partial(self._take, stage)))
            self._begin_output(stage.node.output)
            self._stream_through(stage, blocks)
        except Aborted:
            # Viewers should not be left waiting for a run that was told to stop.
            if self.winding_down() and not self._links.outlet:
                stage.node.finish()
            raise
        finally:
            stage.close()
        self._send(Block(stage.stop, {}, last=True))

    def _begin_output(self, output: Stream | None) -> None:
        if not (outlet := self._links.outlet):
            return
        is_new = self._checkpointer.saved.output is None
        if is_new:
            self._checkpointer.note(output=output)
        if not outlet.sender.sequence:
            self._send(Block(0, {}), output)
        elif is_new and self._spool:
            # With no message 0 in the spool, nothing else could tell what its samples are.
            self._checkpointer.store()
        self._tell_output()

    def _tell_output(self) -> None:
        saved = self._checkpointer.saved
        if self._links.outlet and saved.output:
            self._links.outlet.describe(saved.output, saved.first, saved.late)

    def _stream_through(self, stage: Stage, blocks: Iterator[Block]) -> None:
        stream = stage.node.output or self._checkpointer.saved.streams["input"]
        self._health.begin(stage.health, stage.stop, stream.sample_rate)
        is_sink = not self._links.outlet
        with previewing(self._name, stream, is_sink, stage.health) as self._preview:
            for block in blocks:
                self._send(block)
                if self._is_source:
                    self._health.count_losses(block)
                    self._attend(stage)
                self._note_progress(block)
        if self._is_source and self.winding_down():
            # The stream has not ended, and the same command will continue it.
            self._checkpoint_now(stage.get_state)
            stage.node.finish()
            raise Aborted
        stage.node.finish()

    def _take(self, stage: Stage, port: str) -> Block:
        inlet = self._links.inlets[port]
        # Also reads what came during a long step, so that the node does not pass for idle.
        self._attend(stage)
        while not inlet.receiver.waiting:
            self._checkpoint(stage, idle=True)
            self._serve()
            self._attended = self._health.alive
        block = inlet.take()
        self._more_at_hand = bool(inlet.receiver.waiting)
        if not self._links.outlet:
            self._note_progress(block)
        return block

    def _note_progress(self, block: Block) -> None:
        """How far the node has come: by its output or, in a sink, by its input."""
        self._health.see(block)
        if self._preview:
            self._preview(block)

    def _attend(self, stage: Stage) -> None:
        """Between the steps of a node that has no need to wait, see to links and checkpoints."""
        if (now := time.monotonic()) - self._attended > _BUSY_SECONDS:
            self._attended = now
            self._serve(0)
            self._checkpoint(stage, idle=False)

    def _checkpoint(self, stage: Stage, idle: bool) -> None:
        if self._checkpointer.wanted(idle):
            self._checkpointer.snapshot(stage.get_state)

    def _checkpoint_now(self, state: Callable[[], State | None], done: bool = False) -> None:
        """Take one, and wait until it counts."""
        self._checkpointer.snapshot(state, done)
        while self._checkpointer.pending:
            self._serve()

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

    def _serve(self, milliseconds: int = POLL_MS) -> None:
        # Nothing wakes a poll when a checkpoint has been written.
        self._links.serve(min(milliseconds, 1) if self._checkpointer.writing else milliseconds)
        self._checkpointer.commit_if_ready()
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
