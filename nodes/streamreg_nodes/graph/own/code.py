"""Importing and calling a user's code."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from inspect import Parameter, signature
from pathlib import Path
from types import ModuleType
from typing import Any

from streamreg.core.spelling import suggest
from streamreg_nodes.errors import OwnNodeError

_PACKAGE = Path(__file__).parents[2]


@contextmanager
def reporting(kind: str) -> Iterator[None]:
    """Whatever the user's code raises is told with its traceback, less the pipeline's frames."""
    try:
        yield
    except (Exception, SystemExit) as error:
        told = traceback.TracebackException.from_exception(error)
        told.stack[:] = [frame for frame in told.stack if not _is_ours(frame.filename)]
        raise OwnNodeError(f"{kind} raised an error\n{''.join(told.format()).rstrip()}") from None


def _is_ours(filename: str) -> bool:
    machinery = "importlib" in filename or filename.endswith("contextlib.py")
    return machinery or Path(filename).is_relative_to(_PACKAGE)


def find(kind: str, folder: Path) -> Any:
    """What "module:name" names. A module in `folder` comes before an installed one."""
    module_name, _, name = kind.partition(":")
    if module_name.endswith(".py") or not all(map(str.isidentifier, module_name.split("."))):
        raise ValueError(f"kind {kind!r} must be like 'filters:notch', for notch in filters.py")
    module = _imported(module_name, folder, kind)
    if not callable(found := getattr(module, name, None)):
        offered = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise ValueError(
            f"module {module_name!r} has no function or class {name!r}; {suggest(name, offered)}"
        )
    return found


def _imported(name: str, folder: Path, kind: str) -> ModuleType:
    top = name.partition(".")[0]
    # Last, so that a file beside the config hides no module that the pipeline needs.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    invalidate_caches()
    beside = PathFinder.find_spec(top, [str(folder)])
    if (usual := find_spec(top)) is None:
        raise ValueError(f"there is no {top}.py in {folder}, and no module {top!r} is installed")
    if beside and beside.origin and beside.origin != usual.origin:
        name = f"{_package_of(folder)}.{name}"
    with reporting(kind):
        return import_module(name)


def _package_of(folder: Path) -> str:
    """The folder as a package, for a module whose name is taken, like signal.py."""
    name = f"config_folder_{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(name, module_from_spec(spec))
    return name


class Parameters:
    """What a user's function or class takes, after its first `skipped` parameters."""

    def __init__(self, function: Callable[..., Any], skipped: int = 0) -> None:
        try:
            taken = list(signature(function).parameters.values())[skipped:]
        except ValueError:  # Compiled functions may not tell.
            taken = [Parameter("keys", Parameter.VAR_KEYWORD)]
        self.takes_any = any(each.kind is each.VAR_KEYWORD for each in taken)
        by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        self.named = {each.name: each for each in taken if each.kind in by_name}
        self.required = [name for name, each in self.named.items() if each.default is each.empty]

    def is_path(self, name: str) -> bool:
        paths = (Path, Path | None, "Path", "Path | None")
        return name in self.named and self.named[name].annotation in paths
