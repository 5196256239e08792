"""A real GNU Radio flowgraph, in both directions."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import zmq
from numpy.testing import assert_allclose, assert_array_equal

from example_sensor import free_port
from streamreg.io import open_recording
from streamreg_nodes.wire.gnuradio import tag_header

pytestmark = pytest.mark.timeout(120)

LOOP = """
import sys, time, numpy, pmt
from gnuradio import blocks, gr, zeromq
feed, results, tags, key = sys.argv[1], sys.argv[2], sys.argv[3] == "True", sys.argv[4]
tone = 2 * numpy.exp(2j * numpy.pi * 0.01 * numpy.arange(1000))
odd = pmt.dict_add(pmt.make_dict(), pmt.intern("a"), pmt.init_c32vector(2, [1, 2j]))
odd = pmt.make_tuple(odd, pmt.from_uint64(7), pmt.from_long(2**40), pmt.from_complex(1j), pmt.PMT_T)
marks = [gr.tag_utils.python_to_tag((3, pmt.intern("odd"), odd, pmt.intern("test")))]
graph, kept = gr.top_block(), blocks.vector_sink_c()
graph.connect(
    blocks.vector_source_c(tone, True, 1, marks), blocks.throttle(8, 20000),
    zeromq.pub_sink(8, 1, feed, 100, tags, -1, key),
)
graph.connect(zeromq.sub_source(8, 1, results, 100, tags, -1, key), kept)
graph.start()
while len(kept.data()) < 3000:
    time.sleep(0.05)
graph.stop()
graph.wait()
numpy.save("back.npy", kept.data())
"""
# Tagged as a USRP source does it: at the start, after an overflow of 0.5 s, and after retuning.
OVERFLOW = """
import json, sys, time, pmt
from gnuradio import blocks, gr, zeromq
marks = []
for item, fraction, frequency in [(0, 0.125, 9e8), (1000, 0.725, 9e8), (2000, 0.825, 9.1e8)]:
    values = {
        "rx_time": pmt.make_tuple(pmt.from_uint64(1700000000), pmt.from_double(fraction)),
        "rx_rate": pmt.from_double(1e4),
        "rx_freq": pmt.from_double(frequency),
    }
    for key, value in values.items():
        marks.append(gr.tag_utils.python_to_tag((item, pmt.intern(key), value, pmt.intern("usrp"))))
graph, kept = gr.top_block(), blocks.vector_sink_c()
source = blocks.vector_source_c(list(range(3000)), False, 1, marks)
graph.connect(source, zeromq.push_sink(8, 1, sys.argv[1], 100, True))
graph.connect(zeromq.pull_source(8, 1, sys.argv[2], 100, True), kept)
graph.start()
while len(kept.data()) < 3000:
    time.sleep(0.05)
graph.stop()
graph.wait()
tags = [(tag.offset, str(tag.key), pmt.to_python(tag.value)) for tag in kept.tags()]
json.dump({"items": [item.real for item in kept.data()], "tags": tags}, open("back.json", "w"))
"""


@pytest.fixture(scope="module")
def radio_python():
    for python in filter(None, map(shutil.which, ["/usr/bin/python3", "python3"])):
        probe = [python, "-c", "import gnuradio.zeromq"]
        if not subprocess.run(probe, capture_output=True, check=False).returncode:
            return python
    return pytest.skip("GNU Radio is not installed")


@pytest.fixture
def flowgraph(cli, radio_python):
    def run(*arguments):
        command = [radio_python, "-c", *map(str, arguments)]
        home = os.environ | {"HOME": str(cli.folder)}
        subprocess.run(command, cwd=cli.folder, env=home, check=True, timeout=100)

    return run


def addresses():
    return [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]


@pytest.mark.parametrize(("tags", "key"), [(False, ""), (True, "rx")])
def test_a_flowgraph_feeds_the_tracker_and_reads_its_forecasts(cli, flowgraph, tags, key):
    feed, results = addresses()
    output = {"url": f"gnuradio+{results}?key={key}", "pass_tags": tags}
    config = cli.config(
        radio={"kind": "live", "url": f"gnuradio+{feed}?key={key}", "sample_rate": "20kHz"},
        tracker={"kind": "sinusoids", "input": "radio", "frequencies": [200], "window": 64},
        back={"kind": "gnuradio", "input": "tracker", **output},
    )
    run = cli.start("run", config)
    flowgraph(LOOP, feed, results, tags, key)
    run.terminate()
    assert "malformed" not in cli.finish(run, 130)[1]
    back = np.load(cli.folder / "back.npy")[-2000:]
    assert_allclose(np.abs(back), 2, rtol=1e-4)
    assert_allclose(back[1:] / back[:-1], np.exp(2j * np.pi * 0.01), atol=1e-4)


def test_a_radio_s_tags_come_in_as_gaps_and_dates_and_go_out_as_tags(cli, flowgraph):
    feed, results = addresses()
    output = {"url": f"gnuradio+{results}?pattern=push", "pass_tags": True}
    config = cli.config(
        radio={"kind": "live", "url": f"gnuradio+{feed}?pattern=push", "process": "all"},
        copy={"kind": "file", "input": "radio", "path": "x.srec", "process": "all"},
        back={"kind": "gnuradio", "input": "radio", "process": "all", **output},
    )
    run = cli.start("run", config)
    flowgraph(OVERFLOW, feed, results)
    run.terminate()
    assert "rx_freq changed" in cli.finish(run, 130)[1]
    recording = open_recording(cli.folder / "x.srec")
    pieces = list(recording.pieces(1, 0))
    assert recording.description.start_time == "2023-11-14T22:13:20.125000+00:00"
    index = np.concatenate([np.arange(piece.start, piece.stop) for piece in pieces])
    assert_array_equal(index, np.r_[0:1000, 6000:8000])
    assert [piece.start for piece in pieces if piece.restart] == [7000]
    back = json.loads((cli.folder / "back.json").read_text())
    assert back["items"] == list(range(3000))
    times = [[item, *value] for item, key, value in back["tags"] if key == "rx_time"]
    assert_allclose(times, [[0, 1.7e9, 0.125], [1000, 1.7e9, 0.725]], rtol=0, atol=1e-6)
    assert {value for _, key, value in back["tags"] if key == "rx_rate"} == {1e4}


def test_a_feed_may_bind_and_an_output_connect(cli):
    feed, results = addresses()
    items = np.arange(20, dtype="<c8")
    arguments = [f"gnuradio+{feed}?pattern=push&bind=true", "--duration", 20]
    process = cli.start("record", *arguments, "-o", f"gnuradio+{results}?pattern=push&bind=false")
    with zmq.Context() as context, context.socket(zmq.PULL) as reader:
        reader.bind(results)
        for first in (0, 10):
            with context.socket(zmq.PUSH) as sender:
                sender.connect(feed)
                sender.send(tag_header(first) + items[first : first + 10].tobytes())
                assert reader.recv() == items[first : first + 10].tobytes()
    cli.finish(process)
