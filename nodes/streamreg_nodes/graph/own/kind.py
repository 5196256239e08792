"""The kind of node that runs what "module:name" names."""

from functools import cache
from inspect import isclass
from pathlib import Path
from typing import Any

from streamreg_nodes.graph.node import BaseNode
from streamreg_nodes.graph.own import bases
from streamreg_nodes.graph.own.code import find
from streamreg_nodes.graph.own.source import OwnSource
from streamreg_nodes.graph.own.step import OwnStep


@cache
def own_kind(kind: str, folder: Path) -> type[BaseNode[Any]]:
    code = find(kind, folder)
    adapter: type[BaseNode[Any]] = OwnStep
    if isclass(code):
        if not issubclass(code, bases.Node | bases.Source):
            raise ValueError(f"{kind} must be a subclass of streamreg_nodes.Node or Source")
        is_source = issubclass(code, bases.Source)
        adapter = OwnSource if is_source else OwnStep
        if not hasattr(code, method := "read" if is_source else "process"):
            raise ValueError(f"{kind} needs a method called {method}")
    return type(adapter.__name__, (adapter,), {"code": staticmethod(code), "folder": folder})
