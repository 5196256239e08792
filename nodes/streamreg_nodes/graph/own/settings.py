"""An own node's keys: those that every node has, and the parameters of the user's code."""

from collections.abc import Collection
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from streamreg.core.spelling import suggest
from streamreg_nodes.graph.node import ConsumerSettings, NodeSettings, SourceSettings
from streamreg_nodes.graph.own.code import Parameters


class OwnStepSettings(ConsumerSettings):
    model_config = ConfigDict(extra="allow")


class OwnSourceSettings(SourceSettings):
    model_config = ConfigDict(extra="allow")


def arguments(
    settings: NodeSettings, parameters: Parameters, supplied: Collection[str], folder: Path
) -> dict[str, Any]:
    """The keys for the user's code. It may also require names that the pipeline has `supplied`."""
    # A copy, since the code may change a list, and is built more than once.
    keys = deepcopy(settings.model_extra or {})
    common = [*type(settings).model_fields, "shards"]
    for key in keys:
        if key not in parameters.named and not parameters.takes_any:
            raise ValueError(
                f"there is no key {key!r}; {suggest(key, [*parameters.named, *common])}"
            )
        if parameters.is_path(key):
            keys[key] = folder / Path(str(keys[key])).expanduser()
    for name in parameters.named.keys() - supplied:
        if name in common and (name in parameters.required or name in settings.model_fields_set):
            raise ValueError(
                f"{name} is a key of every node, so give the parameter of {settings.kind} "
                "another name"
            )
        if name in parameters.required and name not in keys:
            raise ValueError(f"{name} is missing")
    return keys
