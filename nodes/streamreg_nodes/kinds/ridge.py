"""`ridge`: regresses some of a stream's channels on the others, with a `WindowRidge`."""

from dataclasses import replace

import numpy as np

from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Form
from streamreg.core.spelling import suggest
from streamreg.core.types import Array
from streamreg.regression.estimator import WindowRidge
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._monitors import MonitoredNode, MonitoredSettings
from streamreg_nodes.wire.messages import Stream

Channel = str | int
"""A name, or a number from 1."""


class RidgeKeys(MonitoredSettings):
    target: Channel | list[Channel]
    """The channel to predict, by its name or its number from 1; or a list of such."""
    columns: list[Channel] | None = None
    """The regressors; by default, all the other channels."""
    weights: Channel | None = None
    """The channel that holds each row's weight."""


def _places(key: str, wanted: Channel | list[Channel], names: list[str]) -> list[int]:
    places = []
    for channel in wanted if isinstance(wanted, list) else [wanted]:
        if isinstance(channel, str) and channel not in names:
            raise ValueError(f"{key} {channel!r} is not a channel; {suggest(channel, names)}")
        if isinstance(channel, str):
            places.append(names.index(channel))
        else:
            places.append(checks.whole(key, channel, most=len(names)) - 1)
    if not places:
        raise ValueError(f"{key} must name at least one channel")
    return places


class Ridge(MonitoredNode[RidgeKeys, WindowRidge]):
    estimator_class = WindowRidge
    settings_class = with_settings(RidgeKeys, WindowRidge)

    def __init__(self, settings: RidgeKeys, inputs: dict[str, Stream]) -> None:
        if len(names := inputs["input"].channels) < 2:
            raise ValueError("input must have a channel for the target and one or more others")
        targets = _places("target", settings.target, names)
        self._weights = (
            [] if settings.weights is None else _places("weights", settings.weights, names)
        )
        others = [k + 1 for k in range(len(names)) if k not in targets + self._weights]
        columns: list[Channel] = [*others] if settings.columns is None else settings.columns
        self._columns = _places("columns", columns, names)
        if shared := set(targets) & set(self._columns):
            raise ValueError(f"columns includes the target {names[min(shared)]!r}")
        self._targets = targets if isinstance(settings.target, list) else targets[0]
        super().__init__(settings, inputs)

    def form(self, samples: Stream) -> Form:
        return Form(np.shape(self._targets), samples.details["real"], inputs=len(self._columns))

    def describe(self, samples: Stream, form: Form) -> Stream:
        names = np.array(samples.channels)
        regressors = self.estimator.delayed_names(names[self._columns].tolist())
        places = np.atleast_1d(self._targets)
        details = self.estimator.layout(form).axes()
        details |= {"regressors": regressors, "targets": names[places].tolist()}
        units = [samples.units[k] for k in places] if samples.units else []
        channels = names[self._targets].tolist() if form.shape else []
        return replace(samples, type="estimates", channels=channels, units=units, details=details)

    def observed(self, samples: Array) -> Array:
        return samples[:, self._targets]

    def estimate(self, start: int, arrays: dict[str, Array]) -> Estimates:
        samples = checks.numbers("input", arrays["samples"])
        weights = None
        for column in self._weights:
            # A row whose weight is missing is a missing row.
            weights = np.where(checks.present(samples[:, column]), samples[:, column].real, 0)
        X = samples[:, self._columns]
        return self.estimator.update(X, self.observed(samples), start, weights=weights)


KIND = Ridge
