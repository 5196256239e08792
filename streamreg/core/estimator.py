"""What every streaming estimator shares: indices, jumps, times, names and saved state.

An estimator is its settings and an `Engine`. The first samples fix the stream's `Form`, for which
the estimator makes its engine. The engine then sees only checked, consecutive chunks.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from streamreg.core import checks, frames
from streamreg.core.clock import Clock, read_times
from streamreg.core.columns import Layout, numbered
from streamreg.core.estimates import Estimates
from streamreg.core.settings import Settings
from streamreg.core.state import pack, refusing_damage, unpack
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State

_REAL = np.dtype(float)
_COMPLEX = np.dtype(complex)


class Form(NamedTuple):
    """What a stream's first samples fix."""

    shape: tuple[int, ...]
    """Of one sample: () for a single series, whose results have no channel axis."""
    real: bool
    began: int = 0
    """The index of the first sample."""
    timed: bool = False
    """Whether each sample comes with its time."""
    inputs: int = 0
    """How many regressors come beside each sample."""

    @property
    def channels(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return _REAL if self.real else _COMPLEX


class Chunk(NamedTuple):
    """Consecutive samples in double precision, and what comes beside them."""

    start: int
    samples: Array
    """As (time, *shape). They may be real in a complex stream, and may be missing."""
    times: Floats | None = None
    inputs: Array | None = None
    """A regression's regressors, as (time, inputs)."""
    weights: Floats | None = None

    def hops(self, hop: int, sample_rate: float) -> tuple[Ints, Floats]:
        """The index and the time of each sample where `(index + 1) % hop == 0`."""
        first = (-self.start - 1) % hop
        index = np.arange(self.start + first, self.start + len(self.samples), hop)
        return index, index / sample_rate if self.times is None else self.times[first::hop].copy()


class Engine(Protocol):
    """An estimator at work on a stream of known form.

    One that leaves out outliers also counts them, in `rejected`.
    """

    @property
    def reach(self) -> int:
        """After this many missing samples, no earlier one has any effect."""

    @property
    def missing(self) -> int:
        """How many samples were missing or skipped, summed over channels."""

    def advance(self, chunk: Chunk) -> Estimates:
        """Take the next chunk, which may be empty, and give the estimates that it completes."""

    def skip(self, count: int) -> None:
        """Pass over missing samples, after `reach` of them have been taken."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None:
        """On a new engine. Raises unless kernels can safely run on what it was given."""


_Engine = TypeVar("_Engine", bound=Engine)


class Estimator(Settings, ABC, Generic[_Engine]):
    _samples_name: ClassVar[str] = "y"
    """What `update` calls its samples."""

    def __post_init__(self) -> None:
        labelled = {name: frames.labels(value) for name, value in Settings.settings(self).items()}
        super().__post_init__()
        self.index = 0
        """The number that the next sample will have."""
        self._engine: _Engine | None = None
        self._form: Form | None = None
        self._clock: Clock | None = None
        self._names = {name: labels for name, labels in labelled.items() if labels}
        """By setting, its labels. By argument, the columns of the first frame that it was given."""
        self._layout: Layout | None = None

    @abstractmethod
    def _new_engine(self, form: Form) -> _Engine:
        """For a form that `check` has accepted."""

    @staticmethod
    @abstractmethod
    def _from_format_1(state: State) -> State:
        """The same state, as `get_state` now lays it out."""

    def check(self, form: Form) -> None:
        """Refuse, quickly, a stream that does not suit the settings or is past a limit."""

    def layout(self, form: Form) -> Layout:
        """What the axes of the results stand for, on a stream of that form."""
        channels = self._names.get(self._samples_name) or numbered(form.channels)
        sample_rate = self.settings().get("sample_rate", 1.0)
        return Layout(sample_rate, channels if form.shape else ())

    @property
    def missing(self) -> int:
        """How many samples were missing or jumped over so far, summed over channels."""
        return self._engine.missing if self._engine else 0

    @property
    def rejected(self) -> int:
        """How many samples were left out as outliers so far, summed over channels."""
        return getattr(self._engine, "rejected", 0)

    def _numbers(self, name: str, values: Any) -> Array:
        """An argument as an array. A frame's columns are put in the order of the first frame's."""
        return checks.numbers(name, values, self._names.get(name))

    def _series(self, y: Any, index: int | None, times: Any) -> Estimates:
        """`update`, for samples of shape (time,) or (time, channels). A number is one sample."""
        if times is None and self._follows_on(y, index):
            assert self._engine
            chunk = Chunk(self.index, y)
            estimates = self._engine.advance(chunk)
            self.index += len(y)
            return self._completed(estimates.labelled(self._layout), chunk, follows=True)
        samples = self._numbers("y", y)
        if samples.ndim == 0:
            samples = samples.reshape(1)
        if samples.ndim > 2 or 0 in samples.shape[1:]:
            raise ValueError(f"y must have shape (time,) or (time, channels), not {samples.shape}")
        chunk = Chunk(checks.block_start(index, self.index), samples)
        return self._take(chunk, times, {"y": y})

    def _follows_on(self, y: Any, index: int | None) -> bool:
        """Whether y is an even stream's next samples, just as its engine takes them."""
        form = self._form
        return (
            type(y) is np.ndarray
            and (index is None or (type(index) is int and index == self.index))
            and form is not None
            and not form.timed
            and y.dtype is (_REAL if form.real else _COMPLEX)
            and y.ndim > 0
            and y.shape[1:] == form.shape
            and self._layout is not None
        )

    def _take(self, chunk: Chunk, times: Any, given: dict[str, Any]) -> Estimates:
        """Check a chunk against the stream, jump to it, and take it in.

        `given` holds the arguments as they came, which may name their columns and label their rows.
        A chunk that is refused changes nothing.
        """
        clock = self._clock
        if len(chunk.samples):
            if self._engine and (times is None) != (clock is None):
                raise ValueError("times must be given in every call or in none")
            if times is not None:
                times = frames.aligned("times", times, next(iter(given.values())))
                seconds, clock = read_times(times, len(chunk.samples), clock)
                chunk = chunk._replace(times=seconds)
        elif self._form is None:
            return self._nothing(chunk)
        else:
            chunk = _blank(self._form, chunk.start, 0)
        if self._form:
            self._check_chunk(chunk)
        else:
            self._begin(self._form_of(chunk))
        assert self._engine
        follows = chunk.start == self.index
        jumped = None if follows else self._jump(chunk)
        estimates = self._engine.advance(chunk)
        self.index = chunk.start + len(chunk.samples)
        self._clock = clock
        for name, values in given.items():
            if type(values) is not np.ndarray and name not in self._names:
                self._learn_names(name, values)
        if jumped:
            estimates = Estimates.concatenate([jumped, estimates])
        estimates = estimates.labelled(self._layout or self._new_layout())
        return self._completed(estimates, chunk, follows)

    def _completed(self, estimates: Estimates, chunk: Chunk, follows: bool) -> Estimates:
        """With what is added to the engine's. The chunk `follows` the last unless it jumped."""
        return estimates

    def _form_of(self, chunk: Chunk) -> Form:
        form = Form(chunk.samples.shape[1:], np.isrealobj(chunk.samples), chunk.start)
        if chunk.inputs is not None:
            real = form.real and np.isrealobj(chunk.inputs)
            form = form._replace(real=real, inputs=chunk.inputs.shape[1])
        return form._replace(timed=chunk.times is not None)

    def _begin(self, form: Form) -> None:
        self.check(form)
        self._engine = self._new_engine(form)
        self._form = form
        self.index = form.began

    def _nothing(self, chunk: Chunk) -> Estimates:
        """A first chunk without samples fixes nothing, and still gives every field."""
        form = self._form_of(chunk)
        estimates = self._new_engine(form).advance(chunk).labelled(self.layout(form))
        return self._completed(estimates, chunk, follows=True)

    def _check_chunk(self, chunk: Chunk) -> None:
        """Refuse a chunk that differs in kind from those before it."""
        form = self._form
        assert form
        if chunk.inputs is not None:
            checks.fits_stream("X", chunk.inputs, form.dtype, (form.inputs,))
        checks.fits_stream(self._samples_name, chunk.samples, form.dtype, form.shape)

    def _jump(self, following: Chunk) -> Estimates:
        """Move on to a chunk's start. A row is given while its window still holds a sample."""
        assert self._engine
        assert self._form
        gap = following.start - self.index
        filled = min(gap, self._engine.reach)
        chunk = _blank(self._form, self.index, filled)
        if self._clock:
            if following.times is None:
                raise ValueError("a stream with times can jump only to a sample that has one")
            step = (following.times[0] - self._clock.latest) / (gap + 1)
            chunk = chunk._replace(times=self._clock.latest + step * np.arange(1, filled + 1))
        estimates = self._engine.advance(chunk)
        if gap > filled:
            self._engine.skip(gap - filled)
        empty = estimates.status & Status.EMPTY > 0
        return estimates[np.flatnonzero(~empty.all(axis=tuple(range(1, empty.ndim))))]

    def _learn_names(self, name: str, values: Any) -> None:
        if columns := frames.column_names(values):
            self._names[name] = columns
            self._layout = None

    def _new_layout(self) -> Layout:
        assert self._form
        epoch = self._clock.epoch if self._clock else None
        layout = self.layout(self._form)
        self._layout = replace(layout, start_time=epoch or layout.start_time)
        return self._layout

    def get_state(self) -> State:
        """Everything needed to continue, as data that JSON or msgpack can hold."""
        contents = {
            "settings": self.settings(),
            "index": self.index,
            "form": self._form and self._form._asdict(),
            "clock": self._clock and self._clock._asdict(),
            "names": self._names,
            "engine": self._engine and self._engine.get_state(),
        }
        return pack(self._public_name(), contents)

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The estimator that `get_state` described, which continues identically.

        Raises ValueError for a state that is damaged, or is another estimator's.
        """
        state = unpack(cls._public_name(), state)
        with refusing_damage(cls._public_name()):
            if state["format"] == 1:
                state = cls._from_format_1(state)
            restored = cls(**state["settings"])
            restored._names |= state.get("names", {})
            if state["form"]:
                restored._resume(state)
        return restored

    def _resume(self, state: State) -> None:
        saved = state["form"]
        form = Form(
            tuple(checks.whole("shape", size) for size in saved["shape"]),
            bool(saved["real"]),
            checks.whole("began", saved["began"], least=0),
            bool(saved["timed"]),
            checks.whole("inputs", saved["inputs"], least=0),
        )
        self._begin(form)
        assert self._engine
        self.index = checks.whole("index", state["index"], least=form.began)
        if form.timed:
            self._clock = Clock(float(state["clock"]["latest"]), state["clock"]["epoch"])
        self._engine.set_state(state["engine"])

    @classmethod
    def _public_name(cls) -> str:
        """Of the library's class, also for a user's subclass of it."""
        return next(kind for kind in cls.__mro__ if Estimator in kind.__bases__).__name__

    def __reduce__(self) -> tuple[Any, ...]:
        # An engine's arrays are views of one another, which a copy of each would pull apart.
        return self.from_state, (self.get_state(),)


def _blank(form: Form, start: int, count: int) -> Chunk:
    """Missing samples."""
    inputs = np.full((count, form.inputs), np.nan) if form.inputs else None
    return Chunk(start, np.full((count, *form.shape), np.nan), inputs=inputs)


def from_series_format_1(state: State, index: int) -> State:
    """Format 1 of an estimator that kept its form and its engine together, under "stream"."""
    stream = state["stream"]
    timed = stream["latest_time"] is not None
    return {
        "settings": state["settings"],
        "index": index,
        "form": Form(stream["shape"], stream["real"], stream["began"], timed)._asdict(),
        "clock": Clock(stream["latest_time"])._asdict(),
        "names": {},
        "engine": stream,
    }
