"""What runs on a Dask worker: it starts node processes there, and answers for them.

A process has a lease. If the supervisor stops asking after it, it is stopped, so that a node
never runs in two places for long.
"""

import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Thread
from typing import IO, Any

from streamreg_nodes.runtime.processes import LocalProcess, folder_of

LEASE_SECONDS = 10.0


@dataclass
class _Lease:
    process: LocalProcess
    errors: IO[bytes]
    renewed: float


_leases: dict[str, _Lease] = {}


def free_port(host: str) -> int:
    with socket.create_server((host, 0)) as probe:
        port: int = probe.getsockname()[1]
        return port


def _identity(job: dict[str, Any]) -> str:
    return repr((job["state"], job["names"]))


def start(job: dict[str, Any], fresh: bool) -> str:
    """Returns the name under which to ask after the process."""
    order(identity := _identity(job), "kill")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in job["names"] if fresh else ():
        folder_of(job).forget(name)
    with NamedTemporaryFile() as errors:
        process = LocalProcess(job, errors)
        lease = _leases[identity] = _Lease(process, Path(errors.name).open("rb"), time.monotonic())  # noqa: SIM115
    Thread(target=_expire, args=[lease], daemon=True).start()
    return identity


def _expire(lease: _Lease) -> None:
    while lease.process.poll() is None and time.monotonic() - lease.renewed < LEASE_SECONDS:
        time.sleep(0.2)
    lease.process.order("kill")


def report(identity: str, names: list[str]) -> tuple[int | None, dict[str, Any], str]:
    """The exit status, each node's health, and what was said since the last report."""
    lease = _leases[identity]
    lease.renewed = time.monotonic()
    code = lease.process.poll()
    statuses = {name: lease.process.status(name) for name in names}
    return code, statuses, lease.errors.read().decode(errors="replace")


def order(identity: str, what: str) -> None:
    if lease := _leases.get(identity):
        lease.process.order(what)


def discard(job: dict[str, Any]) -> None:
    for name in job["names"]:
        folder_of(job).discard(name)
