"""`ridge`: regresses some of a stream's channels on the others, with a `WindowRidge`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamreg import WindowRidge
from streamreg.core import checks
from streamreg.core.spelling import suggest
from streamreg.core.types import State
from streamreg_nodes.kinds._monitors import Monitor, Monitored, MonitoredSettings
from streamreg_nodes.wire.messages import Block, Stream

Channel = str | int
"""A name, or a number from 1."""


class RidgeSettings(MonitoredSettings):
    """The keys after `weights` are the estimator's arguments, and have its defaults."""

    target: Channel | list[Channel]
    """The channel to predict, by its name or its number from 1; or a list of such."""
    columns: list[Channel] | None = None
    """The regressors; by default, all the other channels."""
    weights: Channel | None = None
    """The channel that holds each row's weight."""
    window: int | str | list[int] | None = None
    forgetting: float | None = None
    penalty: float | str | None = None
    hop: int | None = None
    reselect_every: int | None = None
    intercept: bool | None = None
    standardize: bool | None = None
    taps: int | None = None
    error_bars: bool | None = None
    noise_variance: float | None = None
    prior_mean: float | list[float] | None = None
    prior_cov: str | list[float] | list[list[float]] | None = None
    folds: int | None = None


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


class Ridge(Monitored[RidgeSettings]):
    settings_class = RidgeSettings
    ports: ClassVar = {"input": ("samples",)}

    def __init__(self, settings: RidgeSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        if len(names := samples.channels) < 2:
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
        several = isinstance(settings.target, list)
        self._targets = targets if several else targets[0]

        own = {*MonitoredSettings.model_fields, "target", "columns", "weights"}
        arguments = settings.model_dump(exclude=own, exclude_none=True)
        self._model = WindowRidge(sample_rate=samples.sample_rate, **arguments)
        delays = [f"_lag{lag}" for lag in range(settings.taps)] if settings.taps else [""]
        regressors = [names[k] + delay for k in self._columns for delay in delays]
        self._model.setup(len(regressors))
        channels = [names[k] for k in targets] if several else []
        details = {"regressors": regressors, "horizons": [0]}
        self.output = replace(samples, type="estimates", channels=channels, details=details)
        self.monitor = Monitor(settings, channels, samples.details["real"])

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not block.arrays:
            return
        samples = checks.numbers("input", block.arrays["samples"])
        weights = None
        for k in self._weights:
            # A row whose weight is missing is a missing row.
            weights = np.where(checks.present(samples[:, k]), samples[:, k].real, 0)
        y = samples[:, self._targets]
        estimates = self._model.update(samples[:, self._columns], y, block.start, weights=weights)
        self.monitor.watch(block.start, y, estimates)
        yield Block(block.stop, estimates.arrays())

    def get_state(self) -> State:
        return self._model.get_state()

    def set_state(self, state: State) -> None:
        self._model = WindowRidge.from_state(state)


KIND = Ridge
