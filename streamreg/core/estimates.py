"""What a streaming estimator returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core.columns import Layout, flatten, numbered, to_frame
from streamreg.core.text import flag_names, listing, numbers
from streamreg.core.types import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from polars import DataFrame


Cleaner: TypeAlias = Callable[["Estimates", Array], Array]
"""From estimates and each row's sample to the residual."""


class _Residual:
    """Stands in for that field where it is not held, and works it out when it is first read."""

    def __get__(self, estimates: "Estimates | None", owner: type) -> Array | None:
        if estimates is None or "_samples" not in vars(estimates):
            return None
        samples, cleaner = vars(estimates)["_samples"]
        residual: Array = cleaner(estimates, samples) if cleaner else samples
        estimates.cleaned_by(None, residual)
        return residual


_DEFERRED: Any = _Residual()


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Arrays with one row for each estimate. A field that does not apply is None.

    With several channels, every field but `index` and `time` has a channel axis after the rows.
    With a list of horizons, `prediction` and `prediction_std` have one more axis, last.
    """

    index: Array
    """The last sample of the window."""
    time: Array
    """The time of that sample, in the unit that the sample rate is counted per."""
    status: Array
    """Bits of `Status`."""
    amplitudes: Array | None = None
    penalty: Array | None = None
    loading: Array | None = None
    amplitude_std: Array | None = None
    intercept: Array | None = None
    noise_variance: Array | None = None
    prediction: Array | None = None
    prediction_std: Array | None = None
    """For the observation, noise included."""
    running_error: Array | None = None
    """The RMS error of recent forecasts."""
    hold_error: Array | None = None
    """The same for holding the last sample."""
    window: Array | None = None
    """The window that was used, where the estimator picks it."""
    frequencies: Array | None = None
    """Beside `amplitudes`, where the estimator finds them."""
    threshold: Array | None = None
    """The magnitude that noise alone exceeds at the false-alarm rate that was named."""
    detected: Array | None = None
    cube: Array | None = None
    range: Array | None = None
    """With `cube`, which cell of which radar cube the row is for."""
    bearing: Array | None = None
    """Where a wave comes from, in degrees clockwise from north."""
    speed: Array | None = None
    coherence: Array | None = None
    """The share of the sensors' power that this wave explains."""
    prediction_penalty: Array | None = None
    """The λ of `prediction`, where it may differ from that of `amplitudes`."""
    residual: Array | None = _DEFERRED
    """The row's sample less its tones. It is among the `arrays` only under `residual=True`."""
    slope: Array | None = None
    """Of a tracker's trend, per unit of time."""
    rank: Array | None = None
    """How many shared components a forecast used; 0 where channels are forecast apart."""
    centre_time: Array | None = None
    """Of the window. With an envelope, `amplitudes` and the next two fields are for this time."""
    centre_frequency: Array | None = None
    rms: Array | None = None
    """A phasor's magnitude."""
    angle_deg: Array | None = None
    """A phasor's angle, against a cosine at the nominal frequency from time 0."""
    utc_angle_deg: Array | None = None
    """The same from the UTC second, where the samples are dated."""
    frequency: Array | None = None
    rocof: Array | None = None
    """The rate of change of `centre_frequency`, or of a phasor's `frequency`."""

    @property
    def layout(self) -> Layout:
        """The names along the axes: `channels`, `frequencies`, `horizons` and `regressors`."""
        return vars(self).get("_layout") or _numbered_layout(self.arrays())

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> Self:
        """As `Estimates(**arrays)`, in a tenth of the time."""
        made = object.__new__(cls)
        made.__dict__.update(arrays)
        return made

    def labelled(self, layout: Layout | None) -> Self:
        """These estimates, now with a layout. For whoever made them."""
        self.__dict__["_layout"] = layout
        return self

    def cleaned_by(self, cleaner: Cleaner | None, samples: Array) -> Self:
        """These estimates, now with a `residual`: the samples themselves, if no cleaner is due."""
        self.__dict__["_samples"] = samples, cleaner
        return self

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | Array) -> Self:
        arrays = {name: array[rows] for name, array in self.arrays().items()}
        part = self.of(arrays).labelled(vars(self).get("_layout"))
        samples, cleaner = vars(self).get("_samples", (None, None))
        return part if samples is None else part.cleaned_by(cleaner, samples[rows])

    def __repr__(self) -> str:
        if not len(self):
            return f"Estimates: no rows of {', '.join(self.arrays())}"
        lines = {name: numbers(array[-1]) for name, array in self.arrays().items()}
        lines["status"] = ", ".join(flag_names(self.status[-1])) or "ok"
        channels = f" × {self.status.shape[1]} channels" if self.status.ndim > 1 else ""
        rows = f"{len(self)} row{'s' * (len(self) > 1)}{channels}"
        return listing(f"Estimates: {rows} from index {self.index[0]}; the last is", lines)

    def plot(
        self,
        y: ArrayLike | None = None,
        horizon: int | Sequence[int] | None = None,
        frequencies: ArrayLike = (),
        channel: int = 0,
        time_unit: str | None = None,
    ) -> "Figure":
        """Draw one channel: forecast, error, amplitudes, phases and λ, as far as they apply.

        Parameters
        ----------
        y
            The samples that were predicted, from sample 0, to draw beside the predictions.
        horizon, frequencies
            The estimator's, for estimates that were put together by hand. Others know them.
        channel
            Counted from 0.
        time_unit
            What the sample rate is counted per, such as "s" or "h".
        """
        from streamreg.views.drawing import figure
        from streamreg.views.estimates import estimate_views

        return figure(estimate_views(self, y, horizon, frequencies, channel, time_unit))

    def to_frame(self) -> "DataFrame":
        """A polars frame with the columns of a CSV file: a row for each index and channel."""
        return to_frame(flatten(self.arrays(), self.layout), self.layout)

    def arrays(self) -> dict[str, Array]:
        """The fields that apply, by name."""
        held = vars(self)
        return {name: held[name] for name in _in_order(tuple(held)) if held[name] is not None}

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the results of successive calls."""
        # A result with no rows may date from before the stream's shape was known.
        filled = [part for part in parts if len(part)] or [parts[-1]]
        tables = [part.arrays() for part in filled]
        arrays = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        joined = cls.of(arrays).labelled(vars(parts[-1]).get("_layout"))
        if not all("_samples" in vars(part) for part in filled):
            return joined
        samples, cleaners = zip(*(vars(part)["_samples"] for part in filled), strict=True)
        if len(set(cleaners)) == 1:
            return joined.cleaned_by(cleaners[0], np.concatenate(samples))
        return joined.cleaned_by(None, np.concatenate([cast(Array, p.residual) for p in filled]))


@cache
def _in_order(names: tuple[str, ...]) -> list[str]:
    """Those that are fields. An estimator gives the same few at every call."""
    return [field.name for field in fields(Estimates) if field.name in names]


def _numbered_layout(arrays: dict[str, Array]) -> Layout:
    """For estimates that were put together by hand, whose axes have no names."""
    status = arrays["status"]
    channels = numbered(math.prod(status.shape[1:])) if status.ndim > 1 else []
    regressors = arrays.get("amplitudes", status).shape[status.ndim :]
    horizons = arrays.get("prediction", status).shape[status.ndim :]
    return Layout(
        1.0,
        channels,
        horizons=range(1, 1 + math.prod(horizons)),
        regressors=numbered(regressors[0]) if regressors else (),
    )
