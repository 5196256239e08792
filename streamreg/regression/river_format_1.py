"""Pickles of the river regressor in format 1, which hold its objects rather than its state.

They name classes in modules that are gone. Stand-ins under those names collect what was stored.
"""

import sys
from types import ModuleType
from typing import Any, NamedTuple

from streamreg.core.types import Floats, State
from streamreg.regression.format_1 import group_state

SETTINGS = (
    "window",
    "penalty",
    "intercept",
    "standardize",
    "forgetting",
    "reselect_every",
    "noise_variance",
)


class _Stored:
    """Any object. Its arguments follow from the settings, so only its state is kept."""

    def __init__(self, *arguments: Any) -> None:
        self.state: State = {}

    def __setstate__(self, state: State) -> None:
        self.state = state


class Model(NamedTuple):
    group: _Stored
    level: float
    slopes: Floats


def contents(attributes: State) -> State:
    """What the regressor now saves, from the attributes that it had."""
    model = attributes["_model"]
    learner = model and model._asdict() | {"group": group_state(model.group.state)}
    return {"settings": {name: attributes[name] for name in SETTINGS}, "learner": learner}


def _stand_in(module: str, *classes: str) -> None:
    sys.modules[module] = ModuleType(module)
    vars(sys.modules[module]).update(dict.fromkeys(classes, _Stored))


_stand_in("streamreg.general", "Prior")
_stand_in("streamreg.regression.stream", "Stream", "Setup")
