from collections import deque

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from streamreg_nodes.errors import WireError
from streamreg_nodes.wire import codec, pieces
from streamreg_nodes.wire.batches import Batcher
from streamreg_nodes.wire.link import Receiver, Sender
from streamreg_nodes.wire.messages import Block, Data, LinkRequest, Notice, Stream

ARRAYS = hnp.arrays(
    st.sampled_from(["<f4", ">f8", "<c8", ">c16", "<i8", "?"]), hnp.array_shapes(min_side=0)
)


def on_the_wire(message):
    frames = codec.encode_data(message)
    return [f.tobytes() if isinstance(f, np.ndarray) else f for f in frames]


@given(st.dictionaries(st.text(), ARRAYS, max_size=3), st.integers(0, 2**62))
def test_a_message_survives_the_wire(arrays, stop):
    stream = Stream("samples", 10.0, "2024-04-08T14:00:00+00:00", ["a", "b"], {"real": False})
    message = codec.decode_data(on_the_wire(Data(7, stream, Block(stop, arrays), 3)))
    assert (message.sequence, message.stream, message.block.stop, message.rows_before) == (
        7,
        stream,
        stop,
        3,
    )
    assert list(message.block.arrays) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(message.block.arrays[name], array)


@pytest.mark.parametrize("place", range(8))
@pytest.mark.parametrize("name", ["samples", "stream"])
def test_the_stream_may_stand_anywhere_in_a_header(place, name):
    stream = Stream("samples", 10.0, channels=["stream"])
    header, contents = on_the_wire(Data(7, stream, Block(4, {name: np.ones((4, 1))}), 3))
    *pairs, described = msgpack.unpackb(header).items()
    pairs.insert(place, described)
    message = codec.decode_data([msgpack.packb(dict(pairs)), contents])
    assert (message.sequence, message.stream, message.rows_before) == (7, stream, 3)
    assert message.block.arrays[name].tolist() == [[1.0]] * 4


def test_a_cleared_batcher_serves_again():
    batch = Batcher()
    for sizes in ([2], [2, 2], [3], [3, 2], [2]):
        assert all(batch.add(Block(size, {"x": np.arange(size)})) for size in sizes)
        received = codec.decode_link(batch.encode(0)).blocks
        assert [block.arrays["x"].tolist() for block in received] == [[*range(n)] for n in sizes]
        assert batch.nbytes == 8 * sum(sizes)
        batch.clear()


BLOCKS = st.tuples(st.integers(0, 99), st.dictionaries(st.text(), ARRAYS, max_size=3))


@given(st.lists(BLOCKS.map(lambda parts: Block(*parts)), min_size=1, max_size=4))
def test_batched_blocks_come_out_as_they_went_in(blocks):
    def plain(block):
        return block.stop, [
            (name, a.dtype, a.shape, a.tobytes()) for name, a in block.arrays.items()
        ]

    batch = Batcher()
    strided = Block(7, {"odd": np.ones(3, bool), "columns": np.arange(6.0).reshape(2, 3).T})
    sent = [block for block in [strided, *blocks, *blocks] if batch.add(block)]
    assert len(sent) == 1 + 2 * sum(
        all(a.dtype.isnative for a in b.arrays.values()) for b in blocks
    )
    sequence, _, received = codec.decode_link(batch.encode(5))
    assert (sequence, list(map(plain, received))) == (5, list(map(plain, sent)))
    assert all(array.flags.aligned for block in received for array in block.arrays.values())


def test_an_end_a_break_and_a_large_block_go_on_their_own():
    blocks = Block(0, {}, last=True), Block(0, {}, restart=True), Block(0, {"x": np.ones(2**17)})
    assert not any(map(Batcher().add, blocks))


@pytest.mark.parametrize(
    "change",
    [
        {"blocks": []},
        {"blocks": [[4, 1]]},
        {"blocks": [[-1, 0]]},
        {"blocks": [[4, 0], [8, 0]]},
        {"layouts": [[["x", "|O", [4]]]]},
        {"layouts": [[["x", "<f8", [3]]]]},
    ],
)
def test_a_batch_is_not_trusted(change):
    (batch := Batcher()).add(Block(4, {"x": np.ones(4)}))
    header, contents = batch.encode(0)
    with pytest.raises(WireError):
        codec.decode_link([msgpack.packb(msgpack.unpackb(header) | change), contents])


@given(st.data())
def test_a_damaged_header_raises_nothing_but_a_wire_error(data):
    frames = on_the_wire(Data(0, Stream("samples", 1.0), Block(4, {"samples": np.ones(4)})))
    for _ in range(30):
        header = bytearray(frames[0])
        header[data.draw(st.integers(0, len(header) - 1))] = data.draw(st.integers(0, 255))
        try:
            message = codec.decode_data([bytes(header), frames[1]])
        except WireError:
            continue
        assert all(array.nbytes == 32 for array in message.block.arrays.values())


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"arrays": [["x", "|O", [4]]]},
        {"arrays": [["x", "<f8", [5]]]},
        {"arrays": []},
        {"stop": -1},
    ],
)
def test_a_header_is_not_trusted(change):
    header, frame = on_the_wire(Data(0, None, Block(4, {"x": np.ones(4)})))
    with pytest.raises(WireError):
        codec.decode_link([msgpack.packb(msgpack.unpackb(header) | change), frame])


@given(st.integers(0, 2**32), st.integers(1, 5), st.floats(0, 0.4))
def test_links_deliver_everything_once_and_in_order_through_loss(seed, credit, loss):
    rng = np.random.default_rng(seed)
    total = 40
    sender = Sender(["a", "b"])
    receivers = {name: Receiver(name, credit, epoch=0) for name in "ab"}
    taken = {name: [] for name in "ab"}
    requests = deque(r.request() for r in receivers.values())
    messages = deque()
    for _ in range(100_000):
        name = "ab"[rng.integers(2)]
        receiver = receivers[name]
        action = rng.integers(9)
        if action < 2 and sender.sequence < total and sender.all_sent():
            numbers = [*range(sender.sequence, total)][: rng.integers(1, 4)]
            sender.offer(numbers, len(numbers), size=1)
        elif action < 4 and requests:
            sender.hear(codec.decode_request([codec.encode_request(requests.popleft())]))
        elif action < 6 and messages:
            consumer, numbers = messages.popleft()
            receivers[consumer].hear(numbers[0], numbers)
        elif action < 8 and receiver.waiting:
            taken[name].append(receiver.take())
            receiver.durable = receiver.consumed
            if receiver.owes_credit() and rng.random() > loss:
                requests.append(receiver.request())
        elif not messages and not requests:
            requests.append(receiver.request(again=True))
        messages.extend(item for item in sender.due() if rng.random() > loss)
        assert len(receiver.waiting) <= credit + 2
        if sender.durable == total:
            break
    assert taken == {name: list(range(total)) for name in "ab"}
    sender.release(total)
    assert (sender.kept, sender.kept_bytes) == (0, 0)


def test_a_producer_that_starts_again_may_batch_differently():
    sender = Sender(["a"])
    receiver = Receiver("a", 10, epoch=0, durable=3)
    receiver.hear(3, [3])
    sender.hear(receiver.request())
    for numbers in ([0, 1], [2, 3, 4], [5]):
        sender.offer(numbers, len(numbers))
    for _, numbers in sender.due():
        receiver.hear(numbers[0], numbers)
    assert list(receiver.waiting) == [3, 4, 5]


def test_a_consumer_that_starts_again_gets_all_that_was_not_durable():
    sender = Sender(["a"])
    for number in range(5):
        sender.offer(number)
    sender.hear(LinkRequest("a", 0, 0, 5, 0))
    assert len(list(sender.due())) == 5
    sender.hear(LinkRequest("a", 0, 5, 10, 2))
    sender.hear(LinkRequest("a", 1, 2, 10, 2))
    assert not sender.hear(LinkRequest("a", 0, 5, 10, 5))
    assert [number for _, number in sender.due()] == [2, 3, 4]
    assert not sender.hear(LinkRequest("a", 2, 0, 10, 0))
    assert sender.earliest("a") == 2


@given(st.dictionaries(st.text(), ARRAYS, max_size=3), st.integers(1, 200))
def test_a_message_survives_being_cut_into_pieces(arrays, largest):
    message = Data(0, None, Block(4, arrays))
    frames = [bytes(frame) for frame in pieces.cut(codec.encode_data(message), largest)]
    if frames[0] == pieces.MARK:
        assert max(map(len, frames[2:])) <= largest
        frames = pieces.join(frames)
    assert list(map(bytes, frames)) == on_the_wire(message)


def test_the_last_message_begins_as_subscribers_of_the_first_release_expect():
    header = codec.encode_data(Data(0, None, Block(0, {}, last=True)), sent=1.0)[0]
    assert header.startswith(codec.LAST_PREFIX)
    assert codec.LAST_PREFIX == b"\x88\xa4last\xc3\xa7"


def test_a_request_and_a_notice_of_the_first_release_are_understood():
    request = {"version": 1, "consumer": "a", "epoch": 1, "wanted": 2, "limit": 3, "durable": 0}
    assert codec.decode_request([msgpack.packb(request)]) == LinkRequest("a", 1, 2, 3, 0)
    notice = {"version": 1, "notice": "done", "sequence": 0}
    assert codec.decode_link([msgpack.packb(notice)]) == Notice("done")
