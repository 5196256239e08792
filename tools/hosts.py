"""Run a pipeline over three network namespaces, through a cut link and a lost host.

It needs Linux, root and iproute2, and the extra "dask".

    python tools/hosts.py [by-hand] [dask]
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streamreg_nodes.state import health

NODES = ("source", "tracker", "out")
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
        self._folder, self._cleanup = folder, cleanup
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
        path, deadline = self._folder / "run.toml.state" / "out.status", time.monotonic() + 120
        while (health.read(path) or {}).get("index", 0) < index:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the output never reached sample {index}")
            time.sleep(0.1)


@contextmanager
def scratch(pace: str, **keys: str) -> Iterator[Path]:
    with TemporaryDirectory() as name:
        text = CONFIG.format(pace=pace, **{"source": "", "tracker": "", **keys})
        (Path(name) / "run.toml").write_text(text)
        yield Path(name)


def by_hand() -> bytes:
    served = {
        n: f'address = "tcp://{Network.address(h)}:5555"\nkeys = "keys"'
        for h, n in enumerate(NODES[:2])
    }
    with scratch("1", **served) as folder, ExitStack() as cleanup:
        subprocess.run([*STREAMREG, "keygen", "keys", *NODES], cwd=folder, check=True)
        network = Network(folder, cleanup)
        nodes = [network.start(h, *STREAMREG, "node", "run.toml", n) for h, n in enumerate(NODES)]
        network.reached(2000)
        nodes[1].kill()
        nodes[1] = network.start(1, *STREAMREG, "node", "run.toml", "tracker")
        network.reached(7000)
        network.cut(1, 15)
        return b"" if any(node.wait(120) for node in nodes) else (folder / "out.npy").read_bytes()


def on_dask() -> bytes:
    with scratch("0.5") as folder, ExitStack() as cleanup:
        network, first = Network(folder, cleanup), Network.address(0)
        scheduler, hidden = (
            f"tcp://{first}:8786",
            ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        )
        network.start(0, *DASK, "scheduler", "--host", first, *hidden)
        workers = [
            network.start(
                h, *DASK, "worker", scheduler, "--host", Network.address(h), "--no-nanny", *hidden
            )
            for h in range(3)
        ]
        wait = f"import distributed; distributed.Client('{scheduler}').wait_for_workers(3)"
        network.start(0, sys.executable, "-c", wait).wait(60)
        run = network.start(0, *STREAMREG, "run", "run.toml", "--scheduler", scheduler)
        network.reached(2000)
        workers[1].kill()
        network.reached(7000)
        network.cut(2, 15)
        return b"" if run.wait(120) else (folder / "out.npy").read_bytes()


if __name__ == "__main__":
    with scratch('"max"') as plain:
        subprocess.run([*STREAMREG, "run", "run.toml"], cwd=plain, check=True)
        expected = (plain / "out.npy").read_bytes()
    ways = {"by-hand": by_hand, "dask": on_dask}
    same = {name: ways[name]() == expected for name in sys.argv[1:] or ways}
    for name, result in same.items():
        print(f"{name}: the output is {'that of' if result else 'NOT that of'} a local run")
    sys.exit(not all(same.values()))
