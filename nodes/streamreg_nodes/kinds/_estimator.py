"""The node around an estimator. Its keys are the estimator's own settings."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from pydantic import Field, create_model

from streamreg.core import settings as library
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Estimator, Form
from streamreg.core.types import Array, State
from streamreg_nodes.graph.node import BaseNode, ConsumerSettings
from streamreg_nodes.wire.messages import Block, Stream

_Keys = TypeVar("_Keys", bound=ConsumerSettings)
_Estimator = TypeVar("_Estimator", bound=Estimator[Any])


def with_settings(
    own: type[_Keys], declared: type[library.Settings], without: Collection[str] = ()
) -> type[_Keys]:
    """A node's own keys, and one for each setting. The sample rate comes from the stream."""
    keys: dict[str, Any] = {
        each.name: (_config_type(each), _config_field(each))
        for each in declared.declared()
        if each.name not in (*own.model_fields, *without, "sample_rate")
    }
    return create_model(own.__name__, __base__=own, __module__=__name__, **keys)


def _config_type(setting: library.Setting) -> Any:
    kind = setting.domain.plain_type
    if isinstance(setting.domain, library.NumberOrRule):
        kind |= str
    elif setting.domain.words:
        words: Any = Literal[tuple(setting.domain.words)]
        kind = words if kind is str else kind | words
    return kind | None if setting.default is None else kind


def _config_field(setting: library.Setting) -> Any:
    return Field(... if setting.required else setting.default, description=setting.help)


def arguments(keys: ConsumerSettings, declared: type[library.Settings]) -> dict[str, Any]:
    """Those of a node's keys that are settings, and were given."""
    names = {each.name for each in declared.declared()}
    return {name: getattr(keys, name) for name in keys.model_fields_set & names}


class EstimatorNode(BaseNode[_Keys], Generic[_Keys, _Estimator]):
    """Gives each block of samples to `update`, and sends the estimates on."""

    ports: ClassVar = {"input": ("samples",)}
    estimator_class: type[_Estimator]

    def __init__(self, settings: _Keys, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        self.estimator = self.estimator_class(**self.arguments(samples))
        form = self.form(samples)
        self.estimator.check(form)
        self.output = self.describe(samples, form)

    def arguments(self, samples: Stream) -> dict[str, Any]:
        """Of the estimator."""
        return arguments(self.settings, self.estimator_class) | {"sample_rate": samples.sample_rate}

    def form(self, samples: Stream) -> Form:
        """Of what the estimator will be given."""
        shape = (len(samples.channels),) if samples.channels else ()
        return Form(shape, samples.details["real"], timed=samples.uneven)

    def describe(self, samples: Stream, form: Form) -> Stream:
        """The output."""
        layout = self.estimator.layout(form)
        channels = samples.channels if layout.channels else []
        return replace(samples, type="estimates", channels=channels, details=layout.axes())

    def estimate(self, start: int, arrays: dict[str, Array]) -> Estimates:
        update: Any = self.estimator.update  # type: ignore[attr-defined]
        # In double precision, a block takes the estimator's short path, with few checks.
        given = arrays["samples"]
        samples = given.astype(np.promote_types(given.dtype, float), copy=False)
        if "times" in arrays:
            return update(samples, start, arrays["times"])
        return update(samples, start)

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            yield Block(block.stop, self.estimate(block.start, block.arrays).arrays())

    def health(self) -> dict[str, Any]:
        return {"rejected": self.estimator.rejected}

    def get_state(self) -> State:
        return self.estimator.get_state()

    def set_state(self, state: State) -> None:
        self.estimator = self.estimator_class.from_state(state)
