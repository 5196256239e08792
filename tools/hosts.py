"""Run a pipeline over three network namespaces, through a cut link and a lost host.

It needs Linux, root and iproute2, and the extra "dask".

    python tools/hosts.py [by-hand] [dask] [live]
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import drifting
import example_sensor
from streamreg.io import open_recording
from streamreg_nodes.state import health

HOSTS = {"source": 0, "tracker": 1, "out": 2, "raw": 2}
CONFIG = """
[nodes.source]
kind = "simulate"
scene = "fading"
samples = 15000
block = 100
sample_rate = 1000
pace = {pace}
{source}
[nodes.tracker]
kind = "sinusoids"
input = "source"
frequencies = [-15, -5, 5, 15]
{tracker}
[nodes.out]
kind = "file"
input = "tracker"
path = "out.npy"
"""
STREAMREG = [sys.executable, "-m", "streamreg_nodes"]
DASK = [sys.executable, "-m", "dask"]


class Network:
    """Namespaces on a bridge in one more, so that nothing touches this machine's own network."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._cleanup = cleanup
        self._hub, *self._hosts = (f"streamreg-{os.getpid()}-{n}" for n in ("hub", 0, 1, 2))
        for name in (self._hub, *self._hosts):
            subprocess.run(["ip", "netns", "add", name], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", name])
            self._ip(name, "link set lo up")
        self._ip(self._hub, "link add bridge up type bridge")
        for n, name in enumerate(self._hosts):
            self._ip(self._hub, f"link add port{n} type veth peer name eth0 netns {name}")
            self._ip(self._hub, f"link set port{n} master bridge up")
            self._ip(name, f"address add {self.address(n)}/24 dev eth0")
            self._ip(name, "link set eth0 up")

    @staticmethod
    def address(host: int) -> str:
        return f"10.77.0.{host + 1}"

    @staticmethod
    def _ip(namespace: str, command: str) -> None:
        subprocess.run(["ip", "-n", namespace, *command.split()], check=True)

    def start(self, host: int, *command: str) -> subprocess.Popen[bytes]:
        inside = ["ip", "netns", "exec", self._hosts[host], *command]
        quiet = subprocess.DEVNULL if "dask" in command else None
        process = subprocess.Popen(inside, cwd=self._folder, stderr=quiet)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def cut(self, host: int, seconds: float) -> None:
        self._ip(self._hub, f"link set port{host} down")
        time.sleep(seconds)
        self._ip(self._hub, f"link set port{host} up")

    def reached(self, index: int) -> None:
        path = self._folder / "run.toml.state" / "out.status"
        deadline = time.monotonic() + 120
        while (health.read(path) or {}).get("index", 0) < index:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the output never reached sample {index}")
            time.sleep(0.1)


@contextmanager
def scratch(config: str) -> Iterator[Path]:
    with TemporaryDirectory() as name:
        (Path(name) / "run.toml").write_text(config)
        yield Path(name)


def simulated(pace: str, source: str = "", tracker: str = "") -> str:
    return CONFIG.format(pace=pace, source=source, tracker=tracker)


def served() -> dict[str, str]:
    """The keys by which the nodes that others read are reached."""
    return {
        name: f'address = "tcp://{Network.address(HOSTS[name])}:5555"\nkeys = "keys"'
        for name in ("source", "tracker")
    }


def difference(folder: Path) -> str | None:
    with scratch(simulated('"max"')) as plain:
        subprocess.run([*STREAMREG, "run", "run.toml"], cwd=plain, check=True)
        same = (plain / "out.npy").read_bytes() == (folder / "out.npy").read_bytes()
    return None if same else "the output is NOT that of a local run"


def run_by_hand(folder: Path, network: Network, names: list[str]) -> bool:
    """The tracker is killed, and later cut off. True if all nodes still finish."""

    def start(name: str) -> subprocess.Popen[bytes]:
        return network.start(HOSTS[name], *STREAMREG, "node", "run.toml", name)

    subprocess.run([*STREAMREG, "keygen", "keys", *names], cwd=folder, check=True)
    nodes = {name: start(name) for name in names}
    network.reached(2000)
    nodes["tracker"].kill()
    nodes["tracker"] = start("tracker")
    network.reached(7000)
    network.cut(HOSTS["tracker"], 15)
    return not any(node.wait(120) for node in nodes.values())


def by_hand() -> str | None:
    with scratch(simulated("1", **served())) as folder, ExitStack() as cleanup:
        finished = run_by_hand(folder, Network(folder, cleanup), ["source", "tracker", "out"])
        return difference(folder) if finished else "a node failed"


def live() -> str | None:
    config = drifting.config("tcp://127.0.0.1:7000", 30_000, **served())
    with scratch(config) as folder, ExitStack() as cleanup:
        network = Network(folder, cleanup)
        sensor = [sys.executable, example_sensor.__file__, *drifting.SENSOR, "--port", "7000"]
        network.start(HOSTS["source"], *sensor)
        if not run_by_hand(folder, network, list(HOSTS)):
            return "a node failed"
        rows = sum(len(samples) for _, samples in open_recording(folder / "raw.srec").blocks(1024))
        return drifting.fault(folder) if rows == 30_000 else f"only {rows:,} rows were recorded"


def on_dask() -> str | None:
    with scratch(simulated("0.5")) as folder, ExitStack() as cleanup:
        network = Network(folder, cleanup)
        scheduler = f"tcp://{Network.address(0)}:8786"
        hidden = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        network.start(0, *DASK, "scheduler", "--host", Network.address(0), *hidden)
        worker = [*DASK, "worker", scheduler, "--no-nanny", *hidden]
        workers = [network.start(h, *worker, "--host", Network.address(h)) for h in range(3)]
        wait = f"import distributed; distributed.Client('{scheduler}').wait_for_workers(3)"
        network.start(0, sys.executable, "-c", wait).wait(60)
        run = network.start(0, *STREAMREG, "run", "run.toml", "--scheduler", scheduler)
        network.reached(2000)
        workers[1].kill()
        network.reached(7000)
        network.cut(2, 15)
        return "the run failed" if run.wait(120) else difference(folder)


if __name__ == "__main__":
    ways = {"by-hand": by_hand, "dask": on_dask, "live": live}
    faults = {name: ways[name]() for name in sys.argv[1:] or ways}
    for name, fault in faults.items():
        print(f"{name}: {fault or 'the output is right'}")
    sys.exit(any(faults.values()))
