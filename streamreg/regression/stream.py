"""Regression on rows that are checked and in standard form, for targets that miss the same rows."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd import WIDTH
from streamreg._simd.jit import bind, plain
from streamreg._simd.pinned import pin
from streamreg.core.error_bars import WIDENING
from streamreg.core.model import Prior
from streamreg.core.types import Array, Floats, State
from streamreg.linalg.padded import padded
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import Spectrum, from_planes, gather
from streamreg.regression import memory as layout
from streamreg.regression import steps
from streamreg.regression.memory import ENERGY, PIVOTS, SCALES, Memory, Output
from streamreg.selection.rules import Curve, Rule

UNWEIGHTED = np.empty(0)
_FADED_LENGTHS = 5  # a fading memory stores rows until their weight is below 1%
_MOST_FADED_ROWS = 2**14
_SMALL = [name for name in layout.SAVED if name not in ("rows", "weights")]
_SELECTIONS = {"ml": layout.BY_ML, "bayes": layout.AVERAGED}


class Setup(NamedTuple):
    prior: Prior
    rule: Rule
    lengths: tuple[int, ...]
    """Of the competing windows, longest first. For a fading memory, its total weight."""
    periods: tuple[int, ...]
    """Rows between re-selections of λ, for each window."""
    rest: int
    """What multiplies the period of a window while it is not in use."""
    fade: float
    hop: int
    standardize: bool
    error_bars: bool

    def output(self, dtype: np.dtype, rows: int, targets: int) -> Output:
        shape = (rows, targets)
        n = self.prior.columns
        bars = shape if self.error_bars else (0, 0)
        return Output(
            np.empty((rows, targets, n), dtype), np.empty(shape, dtype), np.empty(shape, dtype),
            np.empty(shape), np.empty(shape, np.int64), np.empty(shape, np.int64),
            np.empty((*bars, n)), np.empty(bars), np.empty(bars),
        )  # fmt: skip


def _empty_memory(setup: Setup, dtype: np.dtype, places: list[int], began: int) -> Memory:
    prior = setup.prior
    penalty = setup.rule.penalty
    count = len(setup.lengths)
    size = prior.lead + prior.columns
    n = prior.penalised
    by_rule = isinstance(penalty, str)
    every = (count, len(places))
    width = size + len(places)
    each, narrow = (every, size + 1) if by_rule else ((count, 1), width)

    plan = np.zeros(1, layout.PLAN)
    plan["lead"] = prior.lead
    plan["free"] = prior.free
    plan["standardize"] = setup.standardize
    plan["hop"] = setup.hop
    plan["sparse"] = count == 1 and setup.hop > max(size // 2, 4)
    plan["fade"] = setup.fade
    plan["bars"] = setup.error_bars
    plan["own"] = by_rule
    plan["corrects"] = by_rule and setup.periods == (1,) and not setup.error_bars
    plan["rest"] = setup.rest
    plan["known_noise"] = setup.rule.noise_variance or 0
    plan["began"] = began
    plan["index"] = began
    plan["last_missing"] = -(2**61)
    targets = np.zeros(len(places), layout.TARGET)
    windows = np.zeros(count, layout.WINDOW)
    targets["place"] = places
    windows["measured"] = -1
    windows["length"] = windows["reach"] = setup.lengths
    windows["every"] = 1 if penalty == "bayes" else setup.periods
    if setup.fade < 1:
        windows["reach"] = min(_FADED_LENGTHS * setup.lengths[0], _MOST_FADED_ROWS)
    fits = np.zeros(every, layout.FIT)
    factors = np.zeros(each, layout.FACTOR)
    fits["stamp"] = -1
    fits["spread"] = np.nan
    factors["made"] = -1
    if isinstance(penalty, str):
        plan["selection"] = _SELECTIONS.get(penalty, layout.BY_CALLER)
    else:
        fits["penalty"] = penalty

    columns = np.zeros((count, SCALES + 1, width))
    unknowns = padded(dtype, *every, size)
    columns[:, SCALES, prior.free : size] = 1
    unknowns[..., :size] = np.nan
    axes = padded(dtype, 0 if prior.basis is None else prior.columns, size)
    axes[:, :size] = prior.readout() if len(axes) else 0
    ring = 1 << int(windows["reach"][0]).bit_length()
    return Memory(
        plan=plan, targets=targets, windows=windows,
        rows=np.zeros((ring, width), dtype), weights=np.zeros(ring),
        plain=padded(dtype, count, size, width), columns=columns,
        fits=fits, unknowns=unknowns, errors=np.zeros((*every, layout.RECORD * (count > 1))),
        inflation=np.ones((*every, prior.columns)),
        factors=factors, ridge=padded(dtype, *each, size, narrow),
        ridge_columns=np.zeros((*each, layout.HELD + 1, narrow)),
        variances=np.zeros((*each, size + len(axes))),
        axes=axes, widening=WIDENING[dtype.kind != "c"],
        singular=np.zeros((count, n)), power=np.zeros((count, n + 1, len(places))),
        table=padded(dtype, size, width), spare=padded(dtype, 3, width),
        square=padded(dtype, size + WIDTH, width), reals=padded(np.dtype(float), 2, width),
    )  # fmt: skip


class Stream:
    """`places` tells which of the caller's targets are its own."""

    def __init__(self, setup: Setup, dtype: np.dtype, places: list[int], began: int) -> None:
        self.setup = setup
        self.dtype = dtype
        self.places = places
        self.memory = _empty_memory(setup, dtype, places, began)
        self._size = len(self.memory.table)
        self._pinned = pin(self.memory)

    @property
    def missing(self) -> int:
        return int(self.memory.plan["missing"][0]) * len(self.places)

    def choice(self, t: int) -> tuple[float, int]:
        """The λ and the window's length that a target's estimates now have."""
        w = self.memory.targets["chosen"][t]
        return float(self.memory.fits["penalty"][w, t]), self.setup.lengths[w]

    def advance(self, X: Array, Y: Array, weights: Floats, out: Output) -> list["Stream"]:
        """Take in contiguous rows of the stream's own type, and fill in the estimates.

        Returns the streams that go on: itself, or its parts if its targets came to differ.
        """
        going = [(self, 0)]
        finished = []
        while going:
            stream, at = going.pop()
            at = steps.advance(stream._pinned, X, Y, weights, at, plain(out))
            if at == len(X):
                finished.append(stream)
            else:
                going += [(part, at) for part in stream.attend()]
        return finished

    def stepper(self, X: Array, Y: Array, weights: Floats, out: Output) -> Callable[[], int]:
        """The kernel, bound to one row so that numba need not check types each time.

        When it returns 0, call `attend` and then call it again.
        """
        return bind(steps.advance, self._pinned, X, Y, weights, 0, out)

    def attend(self) -> list["Stream"]:
        """Do what the kernel stopped for, and return the streams that go on."""
        if self.memory.plan["stage"][0] == layout.PREDICTED:
            present = self.memory.targets["present"]
            sides = (np.flatnonzero(present == side).tolist() for side in (0, 1))
            return [self.reshaped(self.setup, side) for side in sides]
        for w, due in enumerate(self.memory.windows["due"].tolist()):
            if due:
                self._select(w)
        return [self]

    def skip(self, count: int) -> None:
        """Pass over missing rows, once every stored row is a missing one."""
        plan = self.memory.plan
        windows = self.memory.windows
        fade = self.setup.fade**count
        plan["index"] += count
        plan["missing"] += count
        plan["last_missing"] = plan["index"] - 1
        self.memory.columns[:, [PIVOTS, ENERGY]] *= fade
        self.memory.factors["slides"] = 0
        for name, power in ("count", 1), ("count2", 2), ("mass", 1):
            windows[name] *= fade**power

    def _select(self, w: int) -> None:
        memory = self.memory
        rule = self.setup.rule
        fits = self.memory.fits[w]
        penalty, flags = rule.select(_spectrum(memory, w), self._rows(memory, w, 0))
        due = fits["due"] == 1
        np.copyto(fits["penalty"], penalty, where=due)
        np.copyto(fits["flags"], flags, where=due)
        if rule.penalty == "bayes":
            self._average(w, penalty)

    def _rows(self, memory: Memory, w: int, behind: int) -> Iterator[Rows]:
        """The window's stored rows, weighted and standardised, when asked for."""
        free = self.setup.prior.free
        size = self._size
        count = len(self.places)
        ages = np.arange(memory.windows["reach"][w])[::-1]
        places = (memory.plan["index"][0] - behind - ages) % len(memory.rows)
        weights = memory.weights[places] * self.setup.fade**ages
        table = memory.rows[places[weights > 0]] * weights[weights > 0, None] ** 0.5
        table[:, free:size] /= memory.columns[w, SCALES, free:size] ** 0.5
        yield Rows(table, free, count)

    def _average(self, w: int, penalty: Floats) -> None:
        memory = self.memory
        free = self.setup.prior.free
        size = self._size
        pivots = memory.columns[w, PIVOTS]
        scales = memory.columns[w, SCALES, free:size] ** 0.5
        upper = memory.plain[w, :, : len(pivots)] + np.eye(size, len(pivots))
        table = upper[free:] * pivots[free:size, None] ** 0.5
        left, singular, right_h = np.linalg.svd(table[:, free:size] / scales)
        spectrum = gather(
            singular[None], memory.singular[w, None] > 0, (left.conj().T @ table[:, size:])[None],
            pivots[None, size:], np.array([memory.windows["samples"][w]]),
        )  # fmt: skip
        spectrum.power[:] = memory.power[w]
        shrunk = from_planes(self.setup.rule.solve(spectrum, penalty).shrunk)
        penalised = right_h.conj().T @ shrunk / scales[:, None]
        rest = upper[:free, size:] - upper[:free, free:size] @ penalised
        memory.unknowns[w, :, free:size] = penalised.T
        memory.unknowns[w, :, :free] = np.linalg.solve(upper[:free, :free], rest).T

    @cached_property
    def _twin(self) -> tuple[Memory, Memory]:
        twin = self.memory._replace(**{name: getattr(self.memory, name).copy() for name in _SMALL})
        return twin, pin(twin)

    def _scratch(self) -> tuple[Memory, Memory]:
        """A copy to work on, and the same pinned, so that asking changes no later estimate."""
        for name in _SMALL:
            np.copyto(getattr(self._twin[0], name), getattr(self.memory, name))
        return self._twin

    def predict(self, X: Array, out: Output) -> None:
        """Fill in `out` from its second row on, for rows that are not taken in."""
        scratch, pinned = self._scratch()
        # The first row of `out` is for the latest row taken in, which is solved again.
        plan = scratch.plan
        rows = np.concatenate([np.zeros((1, X.shape[1]), X.dtype), X])
        plan["index"] = plan["index"][0] - 1
        plan["stage"] = layout.TAKEN
        plan["peeking"] = plan["hop"] = 1
        plan["bars"] = len(out.prediction_std) > 0
        steps.advance(pinned, rows, rows, UNWEIGHTED, 0, plain(out))

    def curve(self, rule: Rule, t: int, penalties: Any) -> Curve:
        (scratch, pinned) = self._scratch()
        w = self.memory.targets["chosen"][t]
        steps.prepare_curve(pinned, w)
        spectrum = _spectrum(scratch, w)
        (table, free, _) = next(self._rows(scratch, w, 1))
        alone = Rows(table[:, [*range(self._size), self._size + t]], free, 1)
        return rule.curve(spectrum._replace(power=spectrum.power[:, [t]].copy()), alone, penalties)

    def recent_means(self) -> Array:
        """Each column's mean over the stored rows."""
        rows = self.memory.rows[:, self.setup.prior.lead : self._size]
        weights = self.memory.weights
        return weights @ rows / (weights.sum() or 1.0)

    def reshaped(self, setup: Setup, kept: list[int]) -> "Stream":
        """A stream with only some targets, or with more columns as if those had always been 0."""
        stream = Stream(setup, self.dtype, [self.places[t] for t in kept], 0)
        new = stream.memory
        old = self.memory
        size = self._size
        count = len(setup.lengths)
        sources = [*range(size), *(size + t for t in kept)]
        places = [*range(size), *range(stream._size, stream._size + len(kept))]
        for name in "began", "index", "stage", "missing", "last_missing":
            new.plan[name] = old.plan[name]
        new.targets[:] = old.targets[kept]
        new.weights[:] = old.weights
        new.targets["chosen"] = np.minimum(new.targets["chosen"], count - 1)
        new.windows[:] = old.windows[:count]
        new.windows["measured"] = -1
        new.fits[:] = old.fits[:count, kept]
        new.errors[:] = old.errors[:count, kept, : new.errors.shape[2]]
        new.inflation[..., : old.inflation.shape[2]] = old.inflation[:count, kept]
        new.unknowns[:] = 0
        new.unknowns[..., :size] = old.unknowns[:count, kept, :size]
        new.rows[:, places] = old.rows[:, sources]
        new.columns[..., places] = old.columns[:count, :, sources]
        # The penalised factors are made afresh at the next row, as is a plain one that has lapsed.
        new.plain[:, :size, places] = old.plain[:count, :, sources]
        return stream

    def get_state(self) -> State:
        arrays = {name: getattr(self.memory, name) for name in layout.SAVED}
        for name, records in list(arrays.items()):
            if records.dtype.names:
                del arrays[name]
                arrays |= {f"{name}.{field}": records[field] for field in records.dtype.names}
        return arrays

    def set_state(self, state: State) -> None:
        for name, array in self.get_state().items():
            if state[name].shape != array.shape:
                raise ValueError(f"the state's {name} does not fit its settings")
            array[:] = state[name]

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy is laid out anew, so that its rows too start on cache lines.
        return Stream, (self.setup, self.dtype, self.places, 0), self.get_state()

    __setstate__ = set_state


def _spectrum(memory: Memory, w: int) -> Spectrum:
    """Enough of it to select λ by: the projection has no rows."""
    projection = np.empty((2 if memory.table.dtype.kind == "c" else 1, 0, 1))
    samples = np.array([memory.windows["samples"][w]])
    return Spectrum(memory.singular[w, None], samples, projection, memory.power[w])
