"""Regression of one target on rows that are checked and in standard form."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamreg._types import Array, Floats, State
from streamreg.factor.projection import Rows
from streamreg.factor.spectrum import Spectrum, from_planes, gather
from streamreg.general import Prior
from streamreg.regression import memory as layout
from streamreg.regression import steps
from streamreg.regression.memory import ENERGY, PIVOTS, SCALES, Bars, Memory, Output
from streamreg.selection.rules import Rule
from streamreg.uncertainty import WIDENING

UNWEIGHTED = np.empty(0)
_FADED_LENGTHS = 5  # a fading memory stores rows until their weight is below 1%
_MOST_FADED_ROWS = 2**14


class Setup(NamedTuple):
    prior: Prior
    rule: Rule
    lengths: tuple[int, ...]
    """Of the competing windows, longest first. For a fading memory, its total weight."""
    periods: tuple[int, ...]
    """Rows between re-selections of λ, for each window."""
    fade: float
    hop: int
    standardize: bool


class Stream:
    def __init__(self, setup: Setup, dtype: np.dtype, began: int) -> None:
        self._setup, prior, penalty = setup, setup.prior, setup.rule.penalty
        count, size, n = len(setup.lengths), prior.lead + prior.columns, prior.penalised
        self.plan = plan = np.zeros(1, layout.PLAN)
        plan["lead"], plan["free"], plan["standardize"] = prior.lead, prior.free, setup.standardize
        plan["hop"], plan["fade"] = setup.hop, setup.fade
        plan["known_noise"] = setup.rule.noise_variance or 0
        plan["began"], plan["index"], plan["last_missing"] = began, began, -(2**61)
        windows = np.zeros(count, layout.WINDOW)
        windows["length"] = windows["reach"] = setup.lengths
        windows["every"], windows["stamp"], windows["spread"] = setup.periods, -1, np.nan
        if setup.fade < 1:
            windows["reach"] = min(_FADED_LENGTHS * setup.lengths[0], _MOST_FADED_ROWS)
        if isinstance(penalty, str):
            ways = {"ml": layout.BY_ML, "bayes": layout.AVERAGED}
            plan["selection"] = ways.get(penalty, layout.BY_CALLER)
        else:
            windows["penalty"] = penalty
        self._inline_ml = True if penalty == "ml" else None
        ring = 1 << int(windows["reach"][0]).bit_length()
        columns = np.zeros((count, layout.INFLATION + 1, size + 1))
        columns[:, SCALES, prior.free : size] = 1
        unknowns = np.full((count, size), np.nan, dtype)
        self.memory = Memory(
            plan, windows, np.zeros((ring, size + 1), dtype), np.zeros(ring),
            np.zeros((size + 1, size + 1), dtype), np.zeros((count, size + 1, size + 1), dtype),
            np.zeros((count, size + 1, size + 1), dtype), columns,
            unknowns, unknowns.copy() if penalty == "bayes" else unknowns,
            np.zeros((count, n)), np.zeros((count, n + 1)),
            np.zeros((count, layout.RECORD * (count > 1))),
        )  # fmt: skip
        self._basis = np.empty((0, 0), dtype)
        if prior.basis is not None:
            self._basis = np.ascontiguousarray(prior.readout(), dtype)
        self._root = np.zeros((size, size), dtype)

    @property
    def unknowns(self) -> Array:
        return self.memory.served[self.chosen]

    @property
    def chosen(self) -> int:
        """The number of the window whose estimates are given."""
        return int(self.plan["chosen"][0])

    def output(self, rows: int) -> Output:
        dtype = self._root.dtype
        return Output(
            np.empty((rows, len(self._root)), dtype), np.empty(rows, dtype), np.empty(rows),
            np.empty(rows, np.int64), np.empty(rows, np.int64),
        )  # fmt: skip

    def bars(self, rows: int) -> Bars:
        return Bars(
            self._basis, WIDENING[self._root.dtype.kind != "c"], self._root,
            np.empty((rows + 1, self._setup.prior.columns)), np.empty(rows), np.empty(rows + 1),
        )  # fmt: skip

    def advance(self, X: Array, y: Array, weights: Floats, out: Output, bars: Bars | None) -> None:
        """Take in contiguous rows of the stream's own type, and fill in the estimates."""
        memory, outputs, inline_ml, at = self.memory[:], out[:], self._inline_ml, 0
        while (at := steps.advance(memory, X, y, weights, at, outputs, bars, inline_ml)) < len(y):
            for w in np.flatnonzero(self.memory.windows["due"]).tolist():
                self._select(w)

    def skip(self, count: int) -> None:
        """Pass over missing rows, once every stored row is a missing one."""
        plan, windows, fade = self.plan, self.memory.windows, self._setup.fade**count
        plan["index"] += count
        plan["missing"] += count
        plan["last_missing"] = plan["index"] - 1
        self.memory.columns[:, [PIVOTS, ENERGY]] *= fade
        for name, power in ("count", 1), ("count2", 2), ("mass", 1):
            windows[name] *= fade**power

    def _select(self, w: int) -> None:
        window, rule = self.memory.windows[w], self._setup.rule
        stop = int(self.plan["index"][0]) + 1
        penalty, flags = rule.select(self.spectrum(w), self.rows(w, stop))
        window["penalty"], window["flags"] = penalty[0], flags[0]
        if rule.penalty == "bayes":
            self._average(w, penalty)

    def spectrum(self, w: int) -> Spectrum:
        """Enough of it to select λ by: the projection has no rows."""
        memory = self.memory
        if memory.windows["lapsed"][w]:
            memory = Memory(*(array.copy() for array in memory))
        steps.prepare_selection(memory, w)
        projection = np.empty((2 if self._root.dtype.kind == "c" else 1, 0, 1))
        samples = np.array([memory.windows["samples"][w]])
        return Spectrum(memory.singular[w, None], samples, projection, memory.power[w, :, None])

    def rows(self, w: int, stop: int) -> Iterator[Rows]:
        """The window's stored rows, weighted and standardised, when asked for."""
        memory, free = self.memory, self._setup.prior.free
        ages = np.arange(memory.windows["reach"][w])[::-1]
        places = (stop - 1 - ages) % len(memory.rows)
        weights = memory.weights[places] * self._setup.fade**ages
        table = memory.rows[places[weights > 0]] * weights[weights > 0, None] ** 0.5
        table[:, free:-1] /= memory.columns[w, SCALES, free:-1] ** 0.5
        yield Rows(table, free, 1)

    def _average(self, w: int, penalty: Floats) -> None:
        memory, free = self.memory, self._setup.prior.free
        pivots, scales = memory.columns[w, PIVOTS], memory.columns[w, SCALES, free:-1] ** 0.5
        upper = memory.plain[w] + np.eye(len(pivots))
        table = (upper * pivots[:, None] ** 0.5)[free:-1, free:]
        left, singular, right_h = np.linalg.svd(table[:, :-1] / scales)
        spectrum = gather(
            singular[None], memory.singular[w, None] > 0, (left.conj().T @ table[:, -1:])[None],
            np.array([[pivots[-1]]]), np.array([memory.windows["samples"][w]]),
        )  # fmt: skip
        spectrum.power[:, 0] = memory.power[w]
        shrunk = from_planes(self._setup.rule.solve(spectrum, penalty).shrunk)[:, 0]
        memory.served[w, free:] = penalised = right_h.conj().T @ shrunk / scales
        rest = upper[:free, -1] - upper[:free, free:-1] @ penalised
        memory.served[w, :free] = np.linalg.solve(upper[:free, :free], rest)

    def prediction_std(self, X: Array) -> Floats:
        """For rows that are not taken in. Asking changes no later estimate."""
        memory, bars = self.memory, self.bars(len(X))
        scratch = memory._replace(windows=memory.windows.copy(), columns=memory.columns.copy())
        steps.spread(scratch, bars, X)
        return bars.prediction_std

    def recent_means(self) -> Array:
        """Each column's mean over the stored rows."""
        rows, weights = self.memory.rows[:, self._setup.prior.lead : -1], self.memory.weights
        return weights @ rows / (weights.sum() or 1.0)

    def continue_from(self, narrower: "Stream") -> None:
        """Take over from a stream with fewer columns, as if the new ones had always been 0."""
        new, old = self.memory, narrower.memory
        size = old.unknowns.shape[1]
        places = np.append(np.arange(size), -1)
        for name in "plan", "windows", "weights", "errors":
            getattr(new, name)[:] = getattr(old, name)
        # A lapsed factor is made afresh at the next row, as is any that does not slide.
        new.windows["slides"] = 0
        new.rows[:, places], new.columns[..., places] = old.rows, old.columns
        new.plain[:, places[:, None], places] = old.plain
        new.served[:] = np.pad(old.served, [(0, 0), (0, new.served.shape[1] - size)])

    def _arrays(self) -> dict[str, Array]:
        arrays = self.memory._asdict()
        for name in "plan", "windows":
            records = arrays.pop(name)
            arrays |= {f"{name}.{field}": records[field] for field in records.dtype.names}
        return arrays

    def get_state(self) -> State:
        return self._arrays()

    def set_state(self, state: State) -> None:
        for name, array in self._arrays().items():
            if state[name].shape != array.shape:
                raise ValueError(f"the state's {name} does not fit its settings")
            array[:] = state[name]
