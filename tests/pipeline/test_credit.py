"""How much credit a link's reader grants, as its blocks change in size."""

from contextlib import closing
from itertools import count

import numpy as np
import pytest
import zmq

from streamreg_nodes.runtime.transport import Inlet
from streamreg_nodes.sockets.frames import send
from streamreg_nodes.wire import codec
from streamreg_nodes.wire.messages import Block, Data

MEGABYTE = 2**17  # samples


def credits(sizes, given=None):
    """After each block, for blocks of these numbers of samples."""
    with (
        zmq.Context() as context,
        context.socket(zmq.PAIR) as producer,
        context.socket(zmq.PAIR) as consumer,
    ):
        producer.bind("inproc://link")
        consumer.connect("inproc://link")
        inlet = Inlet(consumer, "reader.input", given, durable=0, tcp=False)
        granted = []
        with closing(inlet.connections):
            for sequence, size, stop in zip(count(), sizes, np.cumsum(sizes).tolist()):
                block = Block(stop, {"samples": np.zeros(size)})
                send(producer, codec.encode_data(Data(sequence, None, block)))
                inlet.serve()
                inlet.take()
                granted.append(inlet.receiver.credit)
            consumer.disable_monitor()
        return granted


def test_credit_recovers_from_one_large_block():
    granted = credits([MEGABYTE] + [1] * 1000)
    assert granted[0] == 4
    assert granted[-1] == credits([1])[0] == 512


def test_credit_stays_short_while_large_blocks_recur():
    assert set(credits([MEGABYTE, *[1] * 100] * 3)) == {4}


@pytest.mark.parametrize("sizes", [[MEGABYTE], [1] * 1000])
def test_credit_that_was_given_is_kept(sizes):
    assert set(credits(sizes, given=7)) == {7}
