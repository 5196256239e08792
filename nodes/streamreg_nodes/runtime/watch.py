"""Keeping one process of a pipeline alive."""

import logging
import signal
import time
from typing import Any

from streamreg_nodes.errors import BUSY, PipelineError
from streamreg_nodes.runtime.processes import Launcher, Process

_MOST_FAILURES = 8  # in a row, with no checkpoint between them
_FIRST_DELAY = 0.05
_LONGEST_DELAY = 5.0
_FROZEN_SECONDS = 10.0  # without a heartbeat
_STARTING_SECONDS = 60.0  # more, before the first
_READ_SECONDS = 0.25  # between readings of the nodes' reports
_STEADY_SECONDS = 60.0  # a life this long was no failure to start, even on a silent feed

_log = logging.getLogger("streamreg")


class ProcessWatch:
    def __init__(self, launcher: Launcher, names: list[str]) -> None:
        self.names = names
        self._launcher = launcher
        self.statuses: dict[str, dict[str, Any]] = {}
        self.process: Process | None = None
        self.finished = False
        self._failures = 0
        self._durable = 0
        self._start_at = 0.0
        self._began = 0.0
        self._heard = 0.0
        self._read_at = 0.0
        self._limits = {name: launcher.graph.settings(name).hang_seconds for name in names}
        self._who = ", ".join(map(repr, names))

    def done(self) -> bool:
        states = [self.statuses.get(name, {}).get("state") for name in self.names]
        return self.finished or states == ["done"] * len(self.names)

    def tend(self) -> None:
        """Start the process if it is due, and deal with its death or its hanging."""
        now = time.monotonic()
        if self.finished:
            return
        if self.process is None:
            if now >= self._start_at:
                self.process = self._launcher.start(self.names)
                self._began = now
                self._heard = now + _STARTING_SECONDS
            return
        code = self.process.poll()
        if now >= self._read_at or code is not None:
            limit = self._read_statuses(self.process, now)
            if limit and code is None:
                return self._failed(f"spent over {limit:g} s (hang_seconds) on one step", hung=True)
        if code == 0:
            self.finished = True
        elif code is None:
            if now - self._heard > _FROZEN_SECONDS:
                self._failed("stopped responding")
        elif code == 1:
            raise PipelineError(f"the run is incomplete: the process of node {self._who} failed")
        elif code < 0:
            self._failed(f"was killed by {signal.Signals(-code).name}")
        else:
            self._failed("was out of reach" if code == BUSY else "was stopped")

    def _read_statuses(self, process: Process, now: float) -> float | None:
        """Returns the `hang_seconds` that a node has just passed, if any."""
        self._read_at = now + _READ_SECONDS
        passed = None
        for name in self.names:
            if (status := process.status(name)) and status != self.statuses.get(name):
                self.statuses[name] = status
                self._heard = now
                if status["busy_seconds"] > self._limits[name]:
                    passed = self._limits[name]
        return passed

    def restart(self) -> None:
        if self.process:
            self.process.order("kill")
        self.process = None
        self.finished = False

    def _failed(self, how: str, hung: bool = False) -> None:
        self.restart()
        now = time.monotonic()
        durable = sum(status["durable"] for status in self.statuses.values())
        steady = now - self._began > _STEADY_SECONDS and not hung
        self._failures = 1 if durable > self._durable or steady else self._failures + 1
        self._durable = durable
        problem = f"the process of node {self._who} {how}"
        if self._failures >= _MOST_FAILURES:
            raise PipelineError(f"giving up: {problem}, {self._failures} times with no progress")
        _log.warning("%s; starting it again", problem)
        self._start_at = now + min(_FIRST_DELAY * 2 ** (self._failures - 1), _LONGEST_DELAY)
