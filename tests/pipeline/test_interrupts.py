"""Ctrl-C stops every command, whatever it is doing."""

import signal
import time
from unittest.mock import patch

import numpy as np
import psutil
import pytest

from example_sensor import free_port
from runs import FILE, REPLAY, SAMPLES, until
from streamreg_nodes import Publisher
from streamreg_nodes.runtime import inline, interrupts

STUCK = """
import hashlib, pathlib

def stuck(samples):
    pathlib.Path(__file__).with_name("began").touch()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # minutes in compiled code
"""
WRAPS = """
import signal

try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt as error:
    raise RuntimeError("could not build") from error
"""
EXECUTES = """exec("import signal; signal.raise_signal(signal.SIGINT)")"""
DROPS = """
import signal, time

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

Finalised()
while True:
    time.sleep(0.01)
"""


@pytest.mark.parametrize("library", [WRAPS, EXECUTES, DROPS], ids=["wraps", "executes", "drops"])
def test_an_interrupt_that_lands_in_a_library_ends_the_command_quietly(cli, library):
    np.save(cli.folder / "in.npy", SAMPLES)
    (cli.folder / "library.py").write_text(library)
    own = {"kind": "library:step", "input": "radio"}
    path = cli.config(radio=REPLAY, own=own, out=FILE | {"input": "own"})
    assert cli("run", path, status=130) == ("", "")


@pytest.mark.parametrize(("command", "presses"), [("run", 1), ("node", 2)])
def test_a_node_in_an_endless_step_is_stopped(cli, command, presses):
    np.save(cli.folder / "in.npy", SAMPLES)
    (cli.folder / "slow.py").write_text(STUCK)
    own = {"kind": "slow:stuck", "input": "radio"}
    path = cli.config(radio=REPLAY, own=own, out=FILE | {"input": "own"})
    if command == "node":
        cli.start("node", path, "radio")
    process = cli.start(command, path, *(["own"] if command == "node" else []))
    until((cli.folder / "began").exists)
    children = psutil.Process(process.pid).children()
    for _ in range(presses):
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)  # or the kernel would make one signal of two
    assert "Traceback" not in cli.finish(process, 130)[1]
    assert not psutil.wait_procs(children, timeout=60)[1]


def test_a_command_whose_output_is_not_read_is_stopped(cli):
    np.save(cli.folder / "in.npy", np.arange(2e6))
    process = cli.start("record", "in.npy", "-o", "-")
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert "Traceback" not in process.stderr.read()


def test_a_command_that_is_ended_before_its_first_row_puts_the_old_result_back(tmp_path):
    np.save(tmp_path / "in.npy", SAMPLES)
    (out := tmp_path / "out.npy").write_text("precious")
    with inline.Inline(overwrite=True) as pipeline:
        pipeline.add_node("radio", **REPLAY | {"path": tmp_path / "in.npy"})
        pipeline.add_node("out", **FILE | {"path": out})
        (act,) = interrupts.last_acts
        act()
        assert out.read_text() == "precious"
    assert out.read_text() == "precious"


def test_an_overloaded_command_leaves_its_backlog_and_says_so(tmp_path, caplog, monkeypatch):
    def crawl(block):
        if not pipeline.winding_down():
            handlers.call_args.args[1]()
        time.sleep(0.05)

    monkeypatch.setattr(inline, "_DRAIN_SECONDS", 0.2)
    url = f"zmq+tcp://127.0.0.1:{free_port()}"
    with (
        Publisher(url, 100) as sensor,
        inline.Inline(overwrite=False) as pipeline,
        patch.object(signal, "signal") as handlers,
    ):
        with patch.object(pipeline, "pause", lambda _: sensor.send(SAMPLES) or time.sleep(0.02)):
            pipeline.add_node("radio", kind="live", url=url, block=10)
        pipeline.add_node("out", **FILE | {"path": tmp_path / "out.npy"})
        pipeline.watch("radio", crawl)
        pipeline.catch_signals()
        pipeline.run("out")
    assert 0 < np.isfinite(np.load(tmp_path / "out.npy")).sum() < len(SAMPLES)
    assert "still waiting" in caplog.text
