"""What the tests of running pipelines share."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_array_equal

from streamreg_nodes.graph import config
from streamreg_nodes.runtime import supervisor
from streamreg_nodes.state import health

SAMPLES = np.arange(3000.0)
REPLAY = {"kind": "replay", "path": "in.npy", "sample_rate": 1000, "block": 20}
FILE = {"kind": "file", "input": "radio", "path": "out.npy", "checkpoint_seconds": 0.05}
# These keep a stream under way until the test subscribes, and then let it finish at once.
GATE = {"kind": "publish", "input": "radio", "wait_for": 1, "credit": 8, "process": "source"}
GATED = REPLAY | {"process": "source"}


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def status(folder, node):
    return health.read(folder / "pipeline.toml.state" / f"{node}.status") or {}


def assert_complete(folder):
    assert_array_equal(np.load(folder / "out.npy"), SAMPLES)
    assert not (folder / "pipeline.toml.state").exists()


@contextmanager
def supervised(path, **options):
    """The future exit status of a run, which is interrupted if it outlasts the block.

    The nodes have real processes, but the supervisor is a thread, which spares one start of Python.
    """
    with patch.object(signal, "signal") as handlers, ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(supervisor.run, config.load(path), **options)
        try:
            yield outcome
        finally:
            until(lambda: outcome.done() or handlers.called)
            if not outcome.done():
                number, handler = handlers.call_args_list[0].args
                handler(number, None)
