"""A user's function or `BaseNode`, as a node of the pipeline."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from inspect import isclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from streamreg.core import checks, frames
from streamreg.core.types import Array, State
from streamreg_nodes.graph.node import BaseNode, Host
from streamreg_nodes.graph.own import attributes, bases
from streamreg_nodes.graph.own.code import Parameters, reporting
from streamreg_nodes.graph.own.results import ResultForm
from streamreg_nodes.graph.own.settings import OwnStepSettings, arguments
from streamreg_nodes.wire.messages import Block, Stream

_OF_STREAM = ("sample_rate", "channels")
_OF_ROWS = ("index", "time")


class OwnStep(BaseNode[OwnStepSettings]):
    """Only real blocks reach the user's code, so the first of them tells what its output is."""

    settings_class = OwnStepSettings
    ports: ClassVar = {"input": ("samples", "estimates")}
    takes_times = True
    by_channel = True
    described_by_step = True
    code: ClassVar[Any]
    folder: ClassVar[Path]

    def __init__(self, settings: OwnStepSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._stream = inputs["input"]
        self._of_stream = {
            "sample_rate": self._stream.sample_rate,
            "channels": list(self._stream.channels),
        }
        self._form: ResultForm | None = None
        self._resources: set[str] = set()
        self._restored: State = {}
        keys = self._keys(settings)
        if isclass(self.code):
            with reporting(settings.kind):
                self._node = self._supplied(self.code, Parameters(self.code), keys)()
            function = self._node.process
            parameters = Parameters(function, skipped=1)
            keys = {}
        else:
            self._node = bases.Node()
            function = self.code
            parameters = Parameters(function, skipped=1)
        self._process = self._supplied(function, parameters, keys)
        self._asked = [n for n in _OF_ROWS if n in parameters.required and n not in keys]

    @classmethod
    def vet(cls, settings: OwnStepSettings) -> None:
        cls._keys(settings)

    @classmethod
    def _keys(cls, settings: OwnStepSettings) -> dict[str, Any]:
        if isclass(cls.code):
            return arguments(settings, Parameters(cls.code), _OF_STREAM, cls.folder)
        parameters = Parameters(cls.code, skipped=1)
        return arguments(settings, parameters, [*_OF_STREAM, *_OF_ROWS], cls.folder)

    def _supplied(
        self, function: Callable[..., Any], parameters: Parameters, keys: dict[str, Any]
    ) -> Callable[..., Any]:
        asked = {n: value for n, value in self._of_stream.items() if n in parameters.required}
        return partial(function, **(asked | keys))

    def open(self, host: Host) -> None:
        with reporting(self.settings.kind):
            before = dict(vars(self._node))
            self._node.open()
        if type(self._node).get_state is bases.Node.get_state:
            # A count that `open` sets to zero must not undo the checkpoint.
            vars(self._node).update(self._restored)
            self._resources = {
                name
                for name, value in vars(self._node).items()
                if value is not before.get(name) and not attributes.can_be_saved(value)
            }
        # What cannot be checkpointed should be refused now, and not a second into the run.
        self.get_state()

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not len(next(iter(block.arrays.values()), ())):
            if self._form and not block.last:
                yield Block(block.stop, {})
            return
        table = block.table(self._stream.sample_rate)
        # Copies, which the user's code is free to change or keep.
        asked = {name: np.array(table[name]) for name in self._asked}
        given: Array | dict[str, Array]
        if self._stream.type == "samples":
            given = np.array(table["samples"])
        else:
            given = {name: np.array(array) for name, array in table.items()}
        with reporting(self.settings.kind):
            result = self._process(given, **asked)
        arrays = self._conformed(self._unframed(result), table)
        if "samples" in arrays:
            yield block._replace(arrays=block.arrays | arrays, last=False, restart=False)
        else:
            yield Block(block.stop, {name: table[name] for name in _OF_ROWS} | arrays)

    def outlive_break(self) -> bool:
        with reporting(self.settings.kind):
            self._node.after_break()
        return True

    def _unframed(self, result: Any) -> Any:
        """A frame of the input's channels is samples. One with other names is named results."""
        if (names := frames.labels(result)) is None or np.ndim(result) < 2:
            return result
        if self._stream.type == "samples" and set(names) == set(self._stream.channels):
            return checks.numbers("its frame", result, self._stream.channels)
        return {str(part.name): part.to_numpy() for part in frames.as_frame(result).iter_columns()}

    def _conformed(self, result: Any, table: dict[str, Array]) -> dict[str, Array]:
        if result is None:
            named = {}
        elif isinstance(result, Mapping):
            for name in result.keys() & _OF_ROWS:
                if not np.array_equal(result[name], table[name]):
                    raise ValueError(f"every row has its own {name}: give this result another name")
            named = {str(name): value for name, value in result.items() if name not in _OF_ROWS}
            if not named or any(name == "samples" or name.startswith("_") for name in named):
                raise ValueError("its results need names, other than 'samples' or '_...'")
        else:
            named = {"samples" if self._stream.type == "samples" else "value": result}
        if self._form is None:
            self._describe(ResultForm.of(named))
        assert self._form
        return self._form.conformed(named, len(table["index"]))

    def _describe(self, form: ResultForm) -> None:
        self._form = form
        stream = self._stream
        if not form.arrays:
            self.output = None
        elif "samples" in form.arrays:
            self.output = form.describing(stream)
        else:
            details = stream.details if stream.type == "estimates" else {}
            self.output = replace(form.describing(stream), type="estimates", details=details)
        self.described_by_step = False

    def close(self) -> None:
        with reporting(self.settings.kind):
            self._node.close()

    def get_state(self) -> State:
        with reporting(self.settings.kind):
            state = dict(self._node.get_state())
        saved = attributes.encode({n: v for n, v in state.items() if n not in self._resources})
        return {"attributes": saved, "form": self._form and self._form.arrays}

    def set_state(self, state: State) -> None:
        self._restored = attributes.decode(state["attributes"])
        with reporting(self.settings.kind):
            self._node.set_state(self._restored)
        if state["form"] is not None:
            self._describe(ResultForm(state["form"]))
