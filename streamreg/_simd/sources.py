"""A digest of all the source that a module's kernels can depend on.

numba compiles callees and constants into a kernel, whichever file they come from. So the digest
covers the module and, transitively, all that it imports from its own package or from streamreg.
"""

import hashlib
import re
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

# Parsing the files would add a tenth of a second to every start.
_IMPORT = re.compile(r"\n[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)")
_COMMENT = re.compile(r"#.*")
_SIMD = "streamreg._simd"
# Results import the views in order to plot themselves, and the views import every estimator.
_VIEWS = "streamreg.views"


def source_digest(module: str) -> str | None:
    """The digest, or None if the source of the running code is not known."""
    if _path(module) is None or any(map(_replaced, dependencies(module))):
        return None
    hashes = [f"{name} {_read(name)[0]}" for name in sorted(dependencies(module))]
    return hashlib.sha256("\n".join(hashes).encode()).hexdigest()


@cache
def dependencies(module: str) -> frozenset[str]:
    """The modules whose source counts, `module` among them."""
    found = set()
    waiting = {module, _SIMD}
    while waiting:
        name = waiting.pop()
        found.add(name)
        waiting |= _read(name)[1] - found
    return frozenset(found)


@cache
def _replaced(module: str) -> bool:
    """Whether a file has changed since its package was imported, as by an upgrade in a notebook.

    This process may then hold the old module, and must not cache it under the new one's digest.
    """
    now = time.time()
    imported_at = getattr(sys.modules[module.partition(".")[0]], "_IMPORTED_AT", now)
    path = _path(module)
    assert path is not None
    return imported_at < path.stat().st_ctime <= now


@cache
def _path(module: str) -> Path | None:
    package, *inner = module.split(".")
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None:
        return None
    stem = Path(file).parent.joinpath(*inner)
    choices = [stem / "__init__.py", stem.with_suffix(".py")] if inner else [Path(file)]
    return next((path for path in choices if path.suffix == ".py" and path.is_file()), None)


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    """The hash of a module's source, and the modules that it imports."""
    path = _path(module)
    assert path is not None
    source = path.read_bytes()
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    ours = {"streamreg", module.partition(".")[0]}
    imported = frozenset(
        name
        for name in _imported_names(source.decode(), package)
        if name.partition(".")[0] in ours and not name.startswith(_VIEWS) and _path(name)
    )
    return hashlib.sha256(source).hexdigest(), imported


def _imported_names(source: str, package: str) -> Iterator[str]:
    """Every dotted name in an import statement that may be a module."""
    for origin, listed in _IMPORT.findall("\n" + _COMMENT.sub("", source)):
        names = [item.split()[0] for item in listed.strip("()").split(",") if item.strip()]
        if origin:
            origin = resolve_name(origin, package)
            yield origin
            yield from (f"{origin}.{name}" for name in names)
        else:
            yield from names
