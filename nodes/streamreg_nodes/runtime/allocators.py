"""Settings for the memory allocators of glibc and Arrow."""

import ctypes
import os
import sys

_TRIM_THRESHOLD = -1  # glibc's numbers for the options of `mallopt`
_MMAP_THRESHOLD = -3
_ARENA_MAX = -8


def share_between_threads() -> None:
    """Each thread would otherwise keep what it has freed. Call it before Arrow loads."""
    _mallopt(_ARENA_MAX, 1)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def keep_large_blocks() -> None:
    """Stop glibc from returning each large block's memory, only to fault it in for the next."""
    _mallopt(_TRIM_THRESHOLD, 2**27)
    _mallopt(_MMAP_THRESHOLD, 2**25)


def _mallopt(option: int, value: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(option, value)
