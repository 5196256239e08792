"""Estimators' state as plain data: what JSON and msgpack both hold exactly."""

from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from typing import Any, Self

import numpy as np

from streamreg.core.types import State

FORMAT = 1
_DTYPES = ("<f8", "<c16", "<i8", "|b1")


class Restorable(ABC):
    """An estimator that is copied and pickled by way of its state.

    Its arrays are views of one another, which a copy of each by itself would pull apart.
    """

    @abstractmethod
    def get_state(self) -> State:
        """Everything needed to continue, as data that JSON or msgpack can hold."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self:
        """The estimator that `get_state` described. It continues identically."""

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.get_state(),)


def pack(estimator: str, contents: State) -> State:
    return {"estimator": estimator, "format": FORMAT, **_plain(contents)}


def unpack(estimator: str, state: State) -> State:
    if not isinstance(state, dict) or state.get("estimator") != estimator:
        raise ValueError(f"this is not the saved state of a {estimator}")
    if state.get("format") != FORMAT:
        raise ValueError(
            f"the state has format {state.get('format')!r} and this version reads format {FORMAT}"
        )
    return {key: _live(item) for key, item in state.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        text = b64encode(value.tobytes()).decode()
        return {"dtype": value.dtype.str, "shape": list(value.shape), "base64": text}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _live(value: Any) -> Any:
    if isinstance(value, list):
        return [_live(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "estimator" in value:
        return value  # another estimator's state, for it to unpack
    if "base64" not in value:
        return {key: _live(item) for key, item in value.items()}
    if value["dtype"] not in _DTYPES:
        raise ValueError(f"the state holds an array of unknown type {value['dtype']!r}")
    return np.frombuffer(b64decode(value["base64"]), value["dtype"]).reshape(value["shape"]).copy()
