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
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps, loads
from numba.misc.appdirs import AppDirs

from streamreg._simd.sources import source_digest

LINKERS: dict[str, Callable[[], Any]] = {}
"""For each symbol that kernels call but do not contain, what defines it in a new process."""
UNSTORED: list[str] = []
"""The kernels that this process compiled and could not cache."""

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

    def _paths(self, kinds: Any, codegen: Any) -> list[Path]:
        """Where the file may be, in order of preference: nowhere, if the source is not known."""
        if self._source is None:
            return []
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
        return [folder / name for folder in _folders(Path(self._function.__code__.co_filename))]

    def _checksum(self, path: Path, code: bytes) -> bytes:
        versions = (numba.__version__, llvmlite.__version__, np.__version__)
        origin = (self._source, self._function.__code__.co_firstlineno, path.name, versions)
        return hashlib.sha256(repr(origin).encode() + code).digest()

    def load_overload(self, kinds: Any, context: Any) -> Any:
        for path in self._paths(kinds, context.codegen()):
            try:
                stored = path.read_bytes()
            except OSError:
                continue
            code = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == self._checksum(path, code):
                # numba would also load all that it needs to compile, and SciPy with it.
                rtsys.initialize(context)
                linkers, reduced = loads(code)
                for link in linkers:
                    link()
                return CompileResult._rebuild(context, *reduced)
        return None

    def save_overload(self, kinds: Any, compiled: Any) -> None:
        # Such code holds addresses in this process.
        if not compiled.library.has_dynamic_globals:
            symbols = [function.name for function in compiled.library._final_module.functions]
            linkers = [LINKERS[symbol] for symbol in symbols if symbol in LINKERS]
            code = dumps((linkers, compiled._reduce()))
            for path in self._paths(kinds, compiled.codegen):
                if _stored(path, self._checksum(path, code) + code):
                    return
        UNSTORED.append(self._function.__qualname__)


def _folders(source: Path) -> list[Path]:
    """The ones that numba would use. It passes over any that it cannot write to, even to read."""
    own = f"{source.parent.name}_{short_hash(str(source.parent))}"
    chosen = [Path(numba.config.CACHE_DIR, own)] if numba.config.CACHE_DIR else []
    of_user = Path(AppDirs("numba", appauthor=False).user_cache_dir, own)
    return chosen or [source.with_name("__pycache__"), of_user]


def _stored(path: Path, contents: bytes) -> bool:
    """Write the whole file, or else leave nothing."""
    partial = path.with_suffix(f".{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(contents)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        return False
    return True
