"""Compiling the tracker's solver on another core, while the node compiles its screen.

Run as a module, it takes the same first steps as a tracker does after its screen, and so leaves
their kernels in the cache.
"""

import os
import subprocess
import sys

import numpy as np

from streamreg._simd.jit import on_compile
from streamreg.tracker.estimator import SinusoidTracker


class SolverCompiler:
    """It starts only if something must be compiled before `close`."""

    def __init__(self, real: bool) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, "real" if real else "complex"]
        self._process: subprocess.Popen[bytes] | None = None
        self._wanted = len(os.sched_getaffinity(0)) > 1
        on_compile(self._start)

    def _start(self) -> None:
        if self._wanted:
            self._wanted = False
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(self._command, stdin=quiet, stdout=quiet, stderr=quiet)

    def close(self) -> None:
        self._wanted = False
        if self._process:
            self._process.kill()
            self._process.wait()


if __name__ == "__main__":
    samples = np.ones(600, float if sys.argv[1] == "real" else complex)
    SinusoidTracker([0.05, 0.11], noise="white", outliers="keep").update(samples)
