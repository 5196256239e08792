"""What the parts of a forecaster share: the plan of its work, and the form of its results."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from streamreg._simd.jit import bind
from streamreg.core.state import restore
from streamreg.core.types import Array, Floats, Ints, State

STD, RUNNING_ERROR, HOLD_ERROR = range(3)
STATUS, WINDOW, RANK = range(3)


class ForecastPlan(NamedTuple):
    window: int
    horizons: Ints
    real: bool
    """The work is in complex numbers throughout. A real stream's forecasts are their real parts."""
    began: int
    """The index of the first sample."""
    seasons: tuple[int, ...] = ()
    """Their periods, with 0 for one that is to be found."""
    brief: bool = False
    """Whether to do without the shortest fits and the early ones, and to seek tones less hard."""

    @property
    def cycle(self) -> int:
        """What refits are timed by: a power of two, so that index 2**40 is like index 0."""
        return 1 << (self.window.bit_length() - 1)

    @property
    def farthest(self) -> int:
        return max(int(self.horizons.max()), 0)

    @property
    def reach(self) -> int:
        """After this many missing samples, only the seasons remember those before."""
        return 3 * self.window + 2 * self.farthest


class ForecastRows(NamedTuple):
    """A row for each sample. What goes with a forecast is on the last axis."""

    prediction: Array
    """(time, channels, horizons)"""
    errors: Floats
    """(time, channels, horizons, 3): `STD`, `RUNNING_ERROR` and `HOLD_ERROR`."""
    marks: Ints
    """(time, channels, 3): `STATUS`, `WINDOW` and `RANK`."""

    def rows(self, which: slice | Array) -> "ForecastRows":
        return ForecastRows(self.prediction[which], self.errors[which], self.marks[which])


def new_forecasts(count: int, channels: int, horizons: int) -> ForecastRows:
    return ForecastRows(
        np.empty((count, channels, horizons), complex),
        np.empty((count, channels, horizons, 3)),
        np.empty((count, channels, 3), np.int64),
    )


def joined(parts: list[ForecastRows]) -> ForecastRows:
    if len(parts) == 1:
        return parts[0]
    return ForecastRows(*map(np.concatenate, zip(*parts, strict=True)))


def by_rows(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`, with each row rounded alike however many come at once."""
    return np.asarray((rows[..., None, :] @ matrix)[..., 0, :])


def entry_point(kernel: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """A kernel that no longer finds its arguments' types, so they must be just like these."""
    return cast(Callable[..., Any], cast(Any, bind(kernel, *examples)).func)


def saved_arrays(work: Any, without: tuple[str, ...] = ()) -> dict[str, Array]:
    """The arrays of a named tuple and of those within it, but for some of its fields."""
    arrays: dict[str, Array] = {}
    for name, part in work._asdict().items():
        if name in without:
            continue
        if isinstance(part, tuple):
            arrays |= {f"{name}.{key}": array for key, array in saved_arrays(part).items()}
        elif isinstance(part, np.ndarray):
            arrays[name] = part
    return arrays


def restore_all(arrays: dict[str, Array], state: State) -> None:
    for name, array in arrays.items():
        restore(array, state[name], name)
