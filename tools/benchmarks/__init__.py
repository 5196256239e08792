"""The benchmarked jobs. Each module lists its own in `CASES`, as functions of a seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Case:
    items: int
    ours: Callable[[], Any]
    peers: Sequence[Callable[[], Any]]
    """The same peer at several settings; its fastest counts."""
    check: Callable[[Any, Any], None]
    target: float
