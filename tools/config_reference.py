"""Write docs/config.md from the nodes' settings, and from the estimators that they hand them to."""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from streamreg.io.options import ReadOptions
from streamreg_nodes.graph.kinds import KINDS, node_class
from streamreg_nodes.graph.node import ConsumerSettings, NodeSettings, SourceSettings
from streamreg_nodes.kinds._monitors import MonitoredSettings

PAGE = Path(__file__).parent.parent / "docs" / "config.md"
OPENING = """# Config reference

Every kind of node, with every key and its default. [Pipelines](pipeline.md) explains the file,
and names the guide to each kind. A key with no default shown is optional.
`python tools/config_reference.py` writes this page from the code."""
SHARED: dict[type[BaseModel], str] = {
    NodeSettings: "Keys of every node",
    SourceSettings: "Keys of a source",
    ConsumerSettings: "Keys of a node with an input",
    MonitoredSettings: "Keys of a node that predicts",
    ReadOptions: "Keys for reading",
}
_TYPES = {int: "integer", float: "number", str: "text", bool: "true or false", Path: "path"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def _values(annotation: Any, limits: Any = ()) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner = [m for part in parts[1:] for m in getattr(part, "metadata", [part])]
        return _values(parts[0], [*limits, *inner])
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_values(p, limits) for p in parts if p is not NoneType))
    if origin is Literal:
        return " or ".join(map(_written, parts))
    if origin is list:
        return f"[{_values(parts[0])}, …]"
    bounds = [
        f"{sign} {getattr(limit, name):,}"
        for limit in limits
        for name, sign in _BOUNDS.items()
        if hasattr(limit, name)
    ]
    return f"{_TYPES.get(annotation, 'text')} {', '.join(bounds)}".strip()


def _written(value: Any) -> str:
    return f"`{json.dumps(value)}`"


def _notes(model: type) -> dict[str, str]:
    """The docstring under each key, in the class or in those it comes from."""
    notes = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        if base.__module__.endswith("_estimator"):
            continue  # made from an estimator's settings, which carry their help
        (definition,) = ast.parse(inspect.getsource(base)).body
        for key, below in pairwise(definition.body):
            if isinstance(key, ast.AnnAssign) and isinstance(below, ast.Expr):
                notes[key.target.id] = below.value.value
    return notes


def _documented(target: type) -> dict[str, str]:
    """The Parameters section of a docstring, by name."""
    section = (inspect.getdoc(target) or "").partition("Parameters\n----------\n")[2]
    entries = re.findall(r"^(\w[\w, ]*)\n((?: {4}.*\n?)+)", section, re.M)
    return {
        name: text.replace("`ridge`", "`streamreg.ridge`")
        for names, text in entries
        for name in names.split(", ")
    }


def _targets(kind: str) -> list[type]:
    """The library's classes that a kind's module uses: a key that is left out has their default."""
    used = vars(sys.modules[node_class(kind).__module__]).values()
    return [c for c in used if inspect.isclass(c) and c.__module__.startswith("streamreg.")]


def _default(key: str, field: FieldInfo, targets: list[type]) -> str:
    if field.is_required():
        return "required"
    if field.default is not None:
        return _written(field.default)
    found = (inspect.signature(target.__init__).parameters.get(key) for target in targets)
    defaults = (p.default for p in found if p and p.default not in (None, p.empty))
    return " or ".join(dict.fromkeys(map(_written, defaults)))


def _shared(model: type) -> list[type]:
    return [base for base in SHARED if issubclass(model, base)]


def _table(model: type[BaseModel], targets: list[type], bases: list[type]) -> Iterator[str]:
    """The keys that the model adds to the shared ones, or changes."""
    notes = {k: text for target in targets for k, text in _documented(target).items()}
    notes |= _notes(model)
    rows = [
        (
            f"`{key}`",
            _values(f.annotation, f.metadata),
            _default(key, f, targets),
            f.description or notes.get(key, ""),
        )
        for key, f in model.model_fields.items()
        if not any(repr(base.model_fields.get(key)) == repr(f) for base in bases)
    ]
    if rows:
        lines = (f"| {' | '.join(' '.join(cell.split()) for cell in row)} |" for row in rows)
        yield "\n".join(["| Key | Values | Default | Meaning |", "|---|---|---|---|", *lines])


def _section(kind: str) -> Iterator[str]:
    node = node_class(kind)
    model, summary = node.settings_class, inspect.getdoc(sys.modules[node.__module__]) or ""
    summary = " ".join(summary.split("\n\n")[0].removeprefix(f"`{kind}`: ").split())
    ports = [f"`{port}` takes {' or '.join(types)}." for port, types in node.ports.items()]
    shared = [
        f"[{title.removeprefix('Keys ')}](#{title.lower().replace(' ', '-')})"
        for title in map(SHARED.get, _shared(model))
    ]
    sharded = ["It accepts [`shards`](operations.md#shards)."] * node.by_channel
    yield f"## `{kind}`"
    yield " ".join([summary[0].upper() + summary[1:], *ports, *sharded])
    yield f"It has the keys {', '.join(shared[:-1])} and {shared[-1]}."
    yield from _table(model, _targets(kind), _shared(model))


def page() -> str:
    parts = [OPENING, "Kinds: " + ", ".join(f"[`{kind}`](#{kind})" for kind in KINDS) + "."]
    for model, title in SHARED.items():
        parts += [f"## {title}", *_table(model, [], _shared(model)[:-1])]
    return "\n\n".join([*parts, *(part for kind in KINDS for part in _section(kind))]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
