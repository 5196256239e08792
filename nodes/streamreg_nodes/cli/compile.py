"""`streamreg compile`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum, auto
from itertools import product
from typing import Annotated

import typer

from streamreg_nodes.cli.options import plain_errors
from streamreg_nodes.errors import PipelineError


class Estimators(StrEnum):
    """Named by their commands. Those that take longest come first, to keep the cores busy."""

    track = auto()
    regress = auto()
    forecast = auto()
    beamform = auto()


def compile_ahead(
    only: Annotated[
        list[Estimators] | None,
        typer.Argument(
            metavar="[COMMAND]...",
            help=f"Only the estimators behind these: {', '.join(Estimators)}.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Compile the kernels now, on all cores, so that no later run waits for them."""
    chosen = [each for each in Estimators if not only or each in only]
    with plain_errors(), ThreadPoolExecutor(_cores()) as pool:
        for done in pool.map(_compile, product(chosen, ["real", "complex"])):
            print(done, file=sys.stderr)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _compile(job: tuple[str, str]) -> str:
    """In a process of its own, since numba compiles one function at a time."""
    title = "{} on {} data".format(*job)
    command = [sys.executable, "-P", "-m", "streamreg_nodes.cli.workloads", *job]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode:
        reason = ended.stderr.strip() or f"its process ended with status {ended.returncode}"
        raise PipelineError(f"{title}: {reason}")
    return f"{title}: ready"
