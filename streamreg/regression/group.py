"""Regression on rows that are checked and in standard form, for targets that keep the same rows."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from streamreg._simd.jit import bind, plain
from streamreg._simd.pinned import pin
from streamreg.core import checks
from streamreg.core.state import restore
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.linalg.projection import Rows
from streamreg.linalg.spectrum import Spectrum, from_planes, gather
from streamreg.regression import memory as layout
from streamreg.regression import steps
from streamreg.regression.events import is_amount
from streamreg.regression.memory import ENERGY, NEVER, PIVOTS, SCALES, Memory, Output
from streamreg.regression.review import outliers_among
from streamreg.regression.setup import Setup
from streamreg.regression.unequal import FITTED
from streamreg.selection.rules import Curve, Rule

UNWEIGHTED = np.empty(0)
_COPIED = [name for name in (*layout.SAVED, "plan") if name not in ("rows", "weights")]
_REVIEW_GROWTH = 3
_SETTLED_AGE = 60  # rows; a review of so many that finds nothing is the last


class TargetGroup:
    """Targets that share their factors. `places` tells which of the caller's they are."""

    def __init__(self, setup: Setup, dtype: np.dtype, places: list[int], began: int) -> None:
        self.setup = setup
        self.dtype = dtype
        self.places = places
        self.memory = setup.empty_memory(dtype, places, began)
        self._began = began
        self._size = setup.size
        self._pinned = pin(self.memory)

    @property
    def index(self) -> int:
        """The number that the next row will have."""
        return int(self.memory.progress["index"][0])

    @property
    def missing(self) -> int:
        return int(self.memory.progress["missing"][0]) * len(self.places)

    @property
    def rejected(self) -> int:
        return int(self.memory.progress["rejected"][0]) * len(self.places)

    def choice(self, t: int) -> tuple[float, int]:
        """The λ and the window's length that a target's estimates now have."""
        w = self.memory.targets["chosen"][t]
        return float(self.memory.fits["penalty"][w, t]), self.setup.lengths[w]

    def advance(self, X: Array, Y: Array, weights: Floats, out: Output) -> list["TargetGroup"]:
        """Take in contiguous rows of the group's own type, and fill in the estimates.

        Returns the groups that go on: itself, or its parts if its targets came to differ.
        """
        going = [(self, 0)]
        finished = []
        while going:
            group, at = going.pop()
            at = steps.advance(group._pinned, X, Y, weights, at, plain(out))
            if at == len(X):
                finished.append(group)
            else:
                going += [(part, at) for part in group.attend()]
        return finished

    def stepper(self, X: Array, Y: Array, weights: Floats, out: Output) -> Callable[[], int]:
        """The kernel, bound to one row so that numba need not check types each time.

        When it returns 0, call `attend` and then call it again.
        """
        return bind(steps.advance, self._pinned, X, Y, weights, 0, out)

    def attend(self) -> list["TargetGroup"]:
        """Do what the kernel stopped for, and return the groups that go on."""
        stage = self.memory.progress["stage"][0]
        if stage == layout.FRESH:
            return self._review()
        if stage == layout.JUDGED:
            return [group for group, _ in self._parted(self.memory.targets["verdict"].tolist())]
        for w, due in enumerate(self.memory.windows["due"].tolist()):
            if due:
                self._select(w)
        return [self]

    def _parted(self, keys: list[Any]) -> list[tuple["TargetGroup", Any]]:
        """A group for each of the targets' keys, with that key."""
        members: dict[Any, list[int]] = {}
        for t, key in enumerate(keys):
            members.setdefault(key, []).append(t)
        if len(members) == 1:
            return [(self, keys[0])]
        return [(self.reshaped(self.setup, kept), key) for key, kept in members.items()]

    def _review(self) -> list["TargetGroup"]:
        """Leave out the outliers in the longest window, for the targets that are due."""
        memory = self.memory
        targets = memory.targets
        reach = int(memory.windows["reach"][0])
        stored = np.arange(max(self.index - reach, self._began), self.index)
        stored = stored[memory.weights[stored % len(memory.rows)] > 0]
        # A fading factor can be made afresh only while all its rows are still stored.
        if self.setup.fade < 1 and self.index - self._began > reach:
            stored = stored[:0]
        found: list[tuple[int, ...]] = [()] * len(targets)
        for t in np.flatnonzero(targets["review_at"] <= self.index).tolist():
            found[t] = tuple(self._outliers(stored, t).tolist())
            age = int(targets["review_age"][t])
            later = min(_REVIEW_GROWTH * age, reach)
            again = later > age and (found[t] or age < _SETTLED_AGE)
            targets["review_at"][t] = self.index + later - age if again else NEVER
            targets["review_age"][t] = later
        parts = self._parted(found)
        for group, indices in parts:
            if indices:
                group._reject(np.array(indices))
        return [group for group, _ in parts]

    def _outliers(self, indices: Ints, t: int) -> Ints:
        if not len(indices):
            return indices
        memory = self.memory
        places = indices % len(memory.rows)
        rows = memory.rows[places][:, [*range(self._size), self._size + t]]
        patience = int(memory.plan["patience"][0])
        with np.errstate(all="ignore"):  # the square of a vast error may overflow
            found = outliers_among(rows, memory.weights[places], patience)
        # A review goes by medians, to which every event is an outlier.
        for i in np.flatnonzero(found):
            found[i] = not is_amount(self._pinned, t, rows[i, -1])
        spoilt: Ints = indices[found]
        return spoilt

    def _reject(self, indices: Ints) -> None:
        """Leave out rows that were taken in, and forget all that was learnt from them."""
        memory = self.memory
        progress = memory.progress
        memory.rows[indices % len(memory.rows)] = 0
        memory.weights[indices % len(memory.rows)] = 0
        progress["rejected"] += len(indices)
        progress["last_rejected"] = self.index
        progress["last_left_out"] = np.maximum(progress["last_left_out"], indices.max())
        steps.rebuild_all(self._pinned)
        memory.factors["slides"] = 0
        memory.fits["y_mark"] = 0  # which makes λ and the colour due
        memory.fits["recent_error"] = 0
        memory.fits["latest_error"] = 0
        memory.gates[:] = 0
        memory.targets["reference_life"] = 0
        memory.targets["law_until"] = 0

    def skip(self, count: int) -> None:
        """Pass over missing rows, once every stored row is a missing one."""
        progress = self.memory.progress
        windows = self.memory.windows
        fade = self.setup.fade**count
        progress["index"] += count
        progress["missing"] += count
        progress["last_left_out"] = progress["index"] - 1
        self.memory.columns[:, [PIVOTS, ENERGY]] *= fade
        self.memory.factors["slides"] = 0
        windows["count"] *= fade
        windows["count2"] *= fade**2
        windows["mass"] *= fade

    def _select(self, w: int) -> None:
        memory = self.memory
        rule = self.setup.rule
        fits = self.memory.fits[w]
        penalty, flags = rule.select(_spectrum(memory, w), self._rows(memory, w, self.index))
        due = fits["due"] == 1
        np.copyto(fits["penalty"], penalty, where=due)
        np.copyto(fits["flags"], flags, where=due)
        if rule.penalty == "bayes":
            self._average(w, penalty)

    def _rows(self, memory: Memory, w: int, newest: int) -> Iterator[Rows]:
        """The window's stored rows, weighted and standardised, when asked for."""
        free = self.setup.prior.free
        size = self._size
        ages = np.arange(memory.windows["reach"][w])[::-1]
        places = (newest - ages) % len(memory.rows)
        weights = memory.weights[places] * self.setup.fade**ages
        table = memory.rows[places[weights > 0]] * weights[weights > 0, None] ** 0.5
        table[:, free:size] /= memory.columns[w, SCALES, free:size] ** 0.5
        yield Rows(table, free, len(self.places))

    def _average(self, w: int, penalty: Floats) -> None:
        """Set the unknowns to their posterior mean, through the plain factor's SVD."""
        memory = self.memory
        free = self.setup.prior.free
        size = self._size
        pivots = memory.columns[w, PIVOTS]
        scales = memory.columns[w, SCALES, free:size] ** 0.5
        upper = memory.plain[w, :, : len(pivots)] + np.eye(size, len(pivots))
        table = upper[free:] * pivots[free:size, None] ** 0.5
        left, singular, right_h = np.linalg.svd(table[:, free:size] / scales)
        spectrum = gather(
            singular=singular[None],
            kept=memory.singular[w, None] > 0,
            projection=(left.conj().T @ table[:, size:])[None],
            residual=pivots[None, size:],
            samples=memory.samples[w : w + 1],
        )
        spectrum.power[:] = memory.power[w]
        shrunk = from_planes(self.setup.rule.solve(spectrum, penalty).shrunk)
        penalised = right_h.conj().T @ shrunk / scales[:, None]
        rest = upper[:free, size:] - upper[:free, free:size] @ penalised
        memory.unknowns[w, :, free:size] = penalised.T
        memory.unknowns[w, :, :free] = np.linalg.solve(upper[:free, :free], rest).T

    @cached_property
    def _twin(self) -> tuple[Memory, Memory]:
        twin = self.memory._replace(**{name: getattr(self.memory, name).copy() for name in _COPIED})
        return twin, pin(twin)

    def _scratch(self) -> tuple[Memory, Memory]:
        """A copy to work on, and the same pinned, so that asking changes no later estimate."""
        for name in _COPIED:
            np.copyto(getattr(self._twin[0], name), getattr(self.memory, name))
        return self._twin

    def predict(self, X: Array, out: Output) -> None:
        """Fill in the predictions for rows that are not taken in."""
        _, pinned = self._scratch()
        steps.predict(pinned, X, plain(out))

    def curve(self, rule: Rule, t: int, penalties: Any) -> Curve:
        scratch, pinned = self._scratch()
        w = self.memory.targets["chosen"][t]
        steps.prepare_curve(pinned, w, rule.penalty == self.setup.rule.penalty)
        spectrum = _spectrum(scratch, w)
        table, free, _ = next(self._rows(scratch, w, self.index - 1))
        alone = Rows(table[:, [*range(self._size), self._size + t]], free, 1)
        curve = rule.curve(spectrum._replace(power=spectrum.power[:, [t]].copy()), alone, penalties)
        if rule.penalty != "auto":
            return curve
        return curve._replace(chosen=steps.guard_curve(pinned, w, t, curve.chosen))

    def recent_means(self) -> Array:
        """Each column's mean over the stored rows."""
        rows = self.memory.rows[:, self.setup.prior.lead : self._size]
        weights = self.memory.weights
        return weights @ rows / (weights.sum() or 1.0)

    def reshaped(self, setup: Setup, kept: list[int]) -> "TargetGroup":
        """A group with only some targets, or with more columns as if those had always been 0."""
        group = TargetGroup(setup, self.dtype, [self.places[t] for t in kept], self._began)
        new = group.memory
        old = self.memory
        size = self._size
        count = len(setup.lengths)
        sources = [*range(size), *(size + t for t in kept)]
        places = [*range(size), *range(group._size, group._size + len(kept))]
        new.progress[:] = old.progress
        new.targets[:] = old.targets[kept]
        new.targets["chosen"] = np.minimum(new.targets["chosen"], count - 1)
        new.gates[:] = old.gates[kept]
        new.references[:, :size] = old.references[kept, :size]
        new.amounts[:] = old.amounts[kept]
        new.laws[:] = old.laws[:count, kept]
        new.screen_laws[:] = old.screen_laws[kept]
        new.weights[:] = old.weights
        for field in layout.WINDOW.names or ():
            if f"windows.{field}" not in (*layout.FROM_SETTINGS, "windows.measured"):
                new.windows[field] = old.windows[field][:count]
        new.fits[:] = old.fits[:count, kept]
        new.errors[:] = old.errors[:count, kept, : new.errors.shape[2]]
        new.inflation[..., : old.inflation.shape[2]] = old.inflation[:count, kept]
        new.unknowns[:] = 0
        new.unknowns[..., :size] = old.unknowns[:count, kept, :size]
        new.rows[:, places] = old.rows[:, sources]
        new.columns[..., places] = old.columns[:count, :, sources]
        # The penalised factors are made afresh at the next row, as is a suspended plain one.
        new.plain[:, :size, places] = old.plain[:count, :, sources]
        if group._size == size:
            self._hand_over_factors(new, kept)
        return group

    def _hand_over_factors(self, new: Memory, kept: list[int]) -> None:
        """As much of the penalised factors as the error bar of the next prediction reads."""
        old = self.memory
        size = self._size
        own = kept if old.plan["own"][0] else [0]
        new.ridge[..., :size] = old.ridge[:, own, :, :size]
        new.ridge_columns[..., :size] = old.ridge_columns[:, own, :, :size]

    def get_state(self) -> State:
        """Views of its arrays, with a key for each field of a record."""
        state: State = {}
        for name in layout.SAVED:
            array = getattr(self.memory, name)
            if array.dtype.names:
                state |= {f"{name}.{field}": array[field] for field in array.dtype.names}
            else:
                state[name] = array
        return {name: array for name, array in state.items() if name not in layout.FROM_SETTINGS}

    def set_state(self, state: State) -> None:
        for name, array in self.get_state().items():
            restore(array, state[name], name)
        self._check_state()

    def _check_state(self) -> None:
        """Refuse numbers that the kernels would index by or loop on, and never could have made."""
        memory = self.memory
        checks.whole("index", self.index, least=self._began)
        ranges = {
            "stage": (memory.progress["stage"], layout.FRESH),
            "chosen": (memory.targets["chosen"], len(memory.windows) - 1),
            "dead": (memory.windows["dead"], self.setup.prior.penalised),
            "suspended": (memory.windows["suspended"], memory.plan["suspends"][0]),
            "driver": (memory.laws["driver"] - FITTED, self._size),
            "the screen's driver": (memory.screen_laws["driver"] - FITTED, self._size),
            "count": (memory.windows["count"], np.inf),
            "weights": (memory.weights, np.inf),
            "penalty": (memory.fits["penalty"], np.inf),
        }
        for name, (values, most) in ranges.items():
            if not ((values >= 0) & (values <= most)).all():
                raise ValueError(f"{name} is out of range")
        if any(np.isnan(array).any() for array in (memory.rows, memory.plain, memory.columns)):
            raise ValueError("its rows hold NaN")


def _spectrum(memory: Memory, w: int) -> Spectrum:
    """Enough of it to select λ by: the projection has no rows."""
    projection = np.empty((2 if memory.table.dtype.kind == "c" else 1, 0, 1))
    samples = memory.samples[w : w + 1]
    return Spectrum(memory.singular[w, None], samples, projection, memory.power[w])
