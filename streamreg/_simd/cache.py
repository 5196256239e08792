"""The cache of compiled kernels on disk, in place of numba's own.

numba's cache sees edits to a kernel's own file alone, and raises if one of its files is damaged.
Here each signature of a kernel has one file, which starts with a checksum of the machine code and
of all that it was compiled from. A file that fails the check, stale or damaged, is compiled anew.
"""

import hashlib
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps, loads

from streamreg._simd.sources import source_digest

LINKERS: dict[str, Callable[[], Any]] = {}
"""For each symbol that kernels call but do not contain, what defines it in a new process."""

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def describe(kind: Any) -> str:
    """A numba type in full. Its own name leaves out the names of a tuple's fields."""
    if not isinstance(kind, types.BaseTuple):
        return str(kind)
    members = ", ".join(map(describe, kind))
    if not isinstance(kind, types.BaseNamedTuple):
        return f"({members})"
    named = kind.instance_class
    return f"{named.__module__}.{named.__qualname__}{kind.fields}({members})"


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class KernelCache(NullCache):
    def __init__(self, function: Any) -> None:
        if function.__closure__:
            raise TypeError(f"{function.__qualname__} is a closure, so it can only be a helper")
        self._function = function
        # Read on import: by the first call, an upgrade may have replaced the files.
        self._source = source_digest(function.__module__)

    @cached_property
    def _store(self) -> Any:
        """numba's choice of a writable folder, and its serialiser. None turns the cache off."""
        if self._source is None:
            return None
        try:
            return CompileResultCacheImpl(self._function)
        except (OSError, RuntimeError):
            return None

    def _path(self, kinds: Any, codegen: Any) -> Path:
        variant = short_hash(
            [describe(kind) for kind in kinds],
            codegen.magic_tuple(),
            sys.implementation.cache_tag,
            bool(numba.config.BOUNDSCHECK),
            int(numba.config.OPT),
            numba.config.LOOP_VECTORIZE,
            numba.config.SLP_VECTORIZE,
        )
        module = self._function.__module__.rpartition(".")[2]
        name = f"{module}.{self._function.__name__}-{variant}.nbc"
        return Path(self._store.locator.get_cache_path(), name)

    def _checksum(self, path: Path, code: bytes) -> bytes:
        versions = (numba.__version__, llvmlite.__version__, np.__version__)
        origin = (self._source, self._function.__code__.co_firstlineno, path.name, versions)
        return hashlib.sha256(repr(origin).encode() + code).digest()

    def load_overload(self, kinds: Any, context: Any) -> Any:
        if self._store is None:
            return None
        path = self._path(kinds, context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        code = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] != self._checksum(path, code):
            return None
        context.refresh()
        linkers, reduced = loads(code)
        for link in linkers:
            link()
        return self._store.rebuild(context, reduced)

    def save_overload(self, kinds: Any, compiled: Any) -> None:
        if self._store is None or not self._store.check_cachable(compiled):
            return
        symbols = [function.name for function in compiled.library._final_module.functions]
        linkers = [LINKERS[symbol] for symbol in symbols if symbol in LINKERS]
        code = dumps((linkers, self._store.reduce(compiled)))
        path = self._path(kinds, compiled.codegen)
        partial = path.with_suffix(f".{uuid.uuid4().hex[:8]}.tmp")
        try:
            partial.write_bytes(self._checksum(path, code) + code)
            partial.replace(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()
