"""The link protocol on ZeroMQ sockets: a ROUTER for a node's output, a DEALER for each input."""

import logging
import math
import time
from contextlib import suppress

import zmq
from zmq.utils.monitor import parse_monitor_message

from streamreg_nodes.errors import Superseded, WireError
from streamreg_nodes.sockets.frames import readable, receive, send, widen
from streamreg_nodes.wire import codec, pieces
from streamreg_nodes.wire.batches import Batcher
from streamreg_nodes.wire.link import Receiver, Sender
from streamreg_nodes.wire.messages import Batch, Block, Data, LinkRequest, Notice, Stream

_SILENCE_SECONDS = 1.0
_BATCH_BLOCKS = 128
_BATCH_BYTES = 2**20
_LEAST_CREDIT = 4
_MOST_CREDIT = 512
_MOST_NETWORK_CREDIT = 2**14  # A round trip may take a good part of a second.
_NETWORK_FRAME_BYTES = 2**16  # so that 10 kB/s brings a whole one within the heartbeat's timeout
_CREDIT_BYTES = 2**22
_SIZE_MEMORY = 0.98  # from one message to the next, so a block 1,000 times as large counts for 340
# Of messages kept for recovery: consumers are asked to checkpoint, and then waited for.
_ASKING_BYTES = 2**24
_WAITING_BYTES = 2**26
_MESSAGE_BYTES = 2048  # what one takes up besides its arrays' contents
_log = logging.getLogger("streamreg")

LINK_OPTIONS: dict[int, int] = {
    zmq.RECONNECT_IVL: 20,
    # Credit bounds the queues. A full one would drop messages, or hold up heartbeats.
    zmq.RCVHWM: 0,
    # A cut cable closes nothing, and TCP alone would take minutes to notice.
    zmq.HEARTBEAT_IVL: 2000,
    zmq.HEARTBEAT_TIMEOUT: 10_000,
}
OUTLET_OPTIONS = {**LINK_OPTIONS, zmq.SNDHWM: 0}


class Outlet:
    def __init__(self, socket: zmq.Socket[bytes], consumers: list[str], sequence: int) -> None:
        self.socket = socket
        self.sender: Sender[codec.Frames] = Sender(consumers, sequence)
        self.lacks_credit = False
        self.keeps_too_much = False
        self._consumers = consumers
        self._peers: dict[str, bytes] = {}
        """The connection of each consumer that is being served."""
        self._requests: dict[str, tuple[bytes, LinkRequest]] = {}
        """Each consumer's latest, with its connection."""
        self._beginning: Notice | None = None
        self._batch = Batcher()
        self._unasked_bytes = 0
        self._asked = 0

    def renumber(self, first: int) -> None:
        """Before anything has been sent."""
        self.sender = Sender(self._consumers, first)
        self._peers.clear()

    def describe(self, stream: Stream, first: int, late: bool) -> None:
        """From now on, a consumer that asks for what is gone is told where it can join."""
        self._beginning = Notice("join", first, stream, late)
        for peer, request in self._requests.values():
            self._hear(peer, request)
        self._send_due()

    def put(self, block: Block, hold: bool) -> None:
        """With `hold`, a small block may wait for others, until `flush`."""
        if not (batch := self._batch).add(block):
            self.flush()
            self.offer(codec.encode_data(Data(self.sender.sequence, None, block)), block.nbytes)
        elif not hold or len(batch.blocks) >= _BATCH_BLOCKS or batch.nbytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if (batch := self._batch).blocks:
            self.offer(batch.encode(self.sender.sequence), batch.nbytes, len(batch.blocks))
            batch.clear()

    def offer(self, frames: codec.Frames, size: int, blocks: int = 1) -> None:
        """Send an encoded message as credit allows. No block may be held."""
        self.sender.offer(frames, blocks, size + _MESSAGE_BYTES)
        self._send_due()
        self._unasked_bytes += size + _MESSAGE_BYTES
        if self._unasked_bytes > _ASKING_BYTES:
            self.ask_for_checkpoints()

    def ask_for_checkpoints(self) -> None:
        self._unasked_bytes = 0
        self._asked = self.sender.sequence
        self.remind()

    def remind(self) -> None:
        """A consumer that has started again knows nothing of what it was asked."""
        if self._asked > self.sender.durable:
            self._tell(Notice("checkpoint", self._asked))

    def say_done(self) -> bool:
        """True if every consumer has been told."""
        self._tell(Notice("done", self.sender.sequence))
        return len(self._peers) == len(self._consumers)

    def _tell(self, notice: Notice) -> None:
        for peer in self._peers.values():
            send(self.socket, [peer, codec.encode_notice(notice)])

    def serve(self) -> None:
        while readable(self.socket):
            peer, *frames = receive(self.socket)
            try:
                request = codec.decode_request(frames)
            except WireError as error:
                # Anything on this machine can reach a loopback port, and must not end the run.
                _log.warning("ignoring a peer: %s", error)
                continue
            before = self._requests.get(request.consumer)
            if request.consumer not in self._consumers:
                _log.warning("%s is not a reader in the config that was loaded", request.consumer)
            elif before is None or request.epoch >= before[1].epoch:
                if before is None or before[0] != peer:
                    widen(frames[0])
                self._requests[request.consumer] = (bytes(peer), request)
                self._hear(bytes(peer), request)
        self._send_due()

    def _hear(self, peer: bytes, request: LinkRequest) -> None:
        if self.sender.hear(request):
            self._peers[request.consumer] = peer
        elif beginning := self._beginning:
            earliest = self.sender.earliest(request.consumer)
            # Message 0 only describes the stream.
            late = beginning.late or earliest > max(beginning.sequence, 1)
            notice = beginning._replace(sequence=earliest, late=late)
            send(self.socket, [peer, codec.encode_notice(notice)])

    def _send_due(self) -> None:
        sender = self.sender
        for consumer, frames in sender.due():
            if largest := self._requests[consumer][1].largest_frame:
                frames = pieces.cut(frames, largest)
            send(self.socket, [self._peers[consumer], *frames])
        if sender.kept_bytes > _WAITING_BYTES:
            sender.release(sender.kept)
        self.lacks_credit = not sender.all_sent()
        self.keeps_too_much = sender.kept_bytes > _WAITING_BYTES and sender.kept > 2


class Inlet:
    def __init__(
        self, socket: zmq.Socket[bytes], consumer: str, credit: int | None, durable: int, tcp: bool
    ) -> None:
        self.socket = socket
        self.receiver: Receiver[Block] = Receiver(
            consumer, credit or _LEAST_CREDIT, time.time_ns(), durable
        )
        self.stream: Stream | None = None
        self.joined: Notice | None = None
        """Set if the stream was described by a notice, and not by its message 0."""
        self.producer_done = False
        self._most_credit = _MOST_NETWORK_CREDIT if tcp else _MOST_CREDIT
        self._credit_bytes = _CREDIT_BYTES
        self._tcp = tcp
        self._largest = 0 if credit is None else math.inf
        self._oldest_wish = 0
        self._newest_wish = 0
        self._heard = time.monotonic()
        self._connected = False
        self.connections = socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        )

    def allow_lead(self) -> None:
        """Take in all that the producer can hold, while the node waits for another input."""
        self._credit_bytes = 2 * _WAITING_BYTES
        self._most_credit = 2 * _WAITING_BYTES // _MESSAGE_BYTES
        self._largest = 0
        if self.receiver.waiting:
            self._fit_credit(self.receiver.waiting[-1])
            self.report()

    def note_connection(self) -> None:
        """A connection that broke took its messages with it, so a new one asks for them again."""
        event = parse_monitor_message(self.connections.recv_multipart())["event"]
        self._connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
        self.report(again=True)

    def report(self, again: bool = False) -> None:
        request = self.receiver.request(again)
        if self._tcp:
            request = request._replace(largest_frame=_NETWORK_FRAME_BYTES)
        # One that waited for the connection would have the same blocks sent twice.
        if self._connected:
            with suppress(zmq.Again):
                self.socket.send(codec.encode_request(request), zmq.NOBLOCK)

    def serve(self) -> None:
        """Once a poll has found the socket readable."""
        more = True
        while more:
            frames = receive(self.socket)
            is_cut = self._tcp and frames[0] == pieces.MARK
            message = codec.decode_link(pieces.join(frames) if is_cut else frames)
            if isinstance(message, Batch):
                self._hear(message)
            else:
                self._heed(message)
            more = readable(self.socket)

    def _heed(self, notice: Notice) -> None:
        if notice.notice == "checkpoint":
            self._newest_wish = notice.sequence
        elif notice.notice == "join":
            self._join(notice)
        elif notice.notice == "done":
            self.producer_done = True
            if 0 < notice.sequence == self.receiver.wanted:
                # For a node that joined after the end. Any other has stopped reading.
                self.receiver.waiting.append(Block(0, {}, last=True))

    def _join(self, notice: Notice) -> None:
        if not self.receiver.wanted:
            self.stream = notice.stream
            self.joined = notice
            self.receiver.start_at(notice.sequence)
            self.report(again=True)
        elif self.receiver.wanted < notice.sequence:
            raise Superseded

    def _hear(self, batch: Batch) -> None:
        self.receiver.hear(batch.sequence, batch.blocks)
        self.stream = self.stream or batch.stream
        self._heard = time.monotonic()
        self._fit_credit(batch.blocks[-1])

    def _fit_credit(self, block: Block) -> None:
        """Small blocks need more credit to keep both ends busy; large ones fill memory."""
        # A feed's first block holds its backlog, and must not keep credit short for ever.
        self._largest *= _SIZE_MEMORY
        if block.stop and (size := block.nbytes + 1) > self._largest:
            self._largest = size
            fitting = max(self._credit_bytes // size, _LEAST_CREDIT)
            self.receiver.credit = min(fitting, self._most_credit)

    def owes_checkpoint(self) -> bool:
        """Whether a checkpoint now would grant the producer's wish."""
        # The oldest wish stands until granted, or a lagging consumer would never reach the newest.
        if self._oldest_wish <= self.receiver.durable:
            self._oldest_wish = self._newest_wish
        return self.receiver.durable < self._oldest_wish <= self.receiver.consumed

    def nudge(self) -> None:
        """After silence, repeat the request. Nothing is sent again: it may be on its way."""
        if time.monotonic() - self._heard > _SILENCE_SECONDS:
            self._heard = time.monotonic()
            self.report()

    def take(self) -> Block:
        block = self.receiver.take()
        if self.receiver.owes_credit():
            self.report()
        return block
