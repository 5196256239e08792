"""A node restored between any two steps continues byte for byte."""

import msgpack
import numpy as np
import pytest

from streamreg_nodes.graph import config
from streamreg_nodes.graph.check import build
from streamreg_nodes.graph.node import BaseSource
from streamreg_nodes.wire.messages import Block


class Host:
    overwrite = True

    def winding_down(self):
        return False


def run_in_process(graph, crash):
    """With `crash`, each node is rebuilt from its saved state before every step."""
    streams = {}
    blocks = {}
    for name in graph.order():
        inputs = {port: streams[source] for port, source in graph.inputs(name).items()}
        queues = {port: list(blocks[source]) for port, source in graph.inputs(name).items()}
        node = build(graph, name, inputs)
        output = []
        node.open(Host())
        while True:
            if crash:
                state = msgpack.packb(node.get_state())
                node.close()
                node = build(graph, name, inputs)
                node.set_state(msgpack.unpackb(state))
                node.open(Host())
            if isinstance(node, BaseSource) and (block := next(node.blocks(), None)):
                output.append(block)
            elif ports := [port for port in queues if queues[port]]:
                port = node.wants(ports)
                output += node.step(port, queues[port].pop(0))
            else:
                break
        node.close()
        streams[name] = node.output
        blocks[name] = [*output, Block(output[-1].stop if output else 0, {}, last=True)]


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_restored_nodes_write_the_same_files(cli, rng, suffix):
    np.save(cli.folder / "array.npy", rng.normal(size=(150, 6, 2)) @ [1, 1j])
    path = cli.config(
        radio={"kind": "simulate", "scene": "fading", "samples": 400, "block": 37},
        tracker={"kind": "sinusoids", "input": "radio", "frequencies": [0.01, 0.0], "window": 50},
        array={"kind": "replay", "path": "array.npy", "block": 11},
        covariance={"kind": "covariance", "input": "array", "window": 20, "hop": 3},
        loading={"kind": "loading", "input": "covariance", "steering": [1, "1j", -1, "-1j", 1, 1]},
        beam={"kind": "beamformer", "input": "array", "weights": "loading", "guard": 15},
        tracked={"kind": "file", "input": "tracker", "path": f"tracked{suffix}"},
        beamed={"kind": "file", "input": "beam", "path": f"beamed{suffix}"},
    )
    results = []
    for crash in (False, True):
        run_in_process(config.load(path), crash)
        results.append([(cli.folder / f"{n}{suffix}").read_bytes() for n in ("tracked", "beamed")])
        results[-1][0] += (cli.folder / f"tracked{suffix}.about.json").read_bytes()
    assert min(map(len, results[0])) > 5000
    assert results[0] == results[1]
