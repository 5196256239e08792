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

from streamreg_nodes.errors import PipelineError
from streamreg_nodes.runtime.processes import Assignment, LocalProcess
from streamreg_nodes.state import resuming

LEASE_SECONDS = 10.0


@dataclass
class _Lease:
    process: LocalProcess
    errors: IO[bytes]
    renewed: float


_leases: dict[str, _Lease] = {}


def free_port(host: str) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as probe:
        port: int = probe.getsockname()[1]
        return port


def start(work: Assignment, fresh: bool) -> str:
    """Returns the name under which to ask after the process."""
    order(identity := repr((work.state, work.names)), "kill")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        if fresh:
            for name in work.names:
                resuming.forget(work.folder(), name)
        with NamedTemporaryFile() as errors:
            process = LocalProcess(work, errors)
            lease = _Lease(process, Path(errors.name).open("rb"), time.monotonic())  # noqa: SIM115
    except OSError as error:
        # To the supervisor, an OSError means that this worker is out of reach.
        raise PipelineError(str(error)) from None
    _leases[identity] = lease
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


def discard(work: Assignment) -> None:
    for name in work.names:
        work.folder().discard(name)
