"""`forecast`: forecasts, intervals and running errors from a `Forecaster`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from streamreg import Forecaster
from streamreg.core.types import State
from streamreg_nodes.kinds._monitors import Monitor, Monitored, MonitoredSettings
from streamreg_nodes.wire.messages import Block, Stream


class ForecastSettings(MonitoredSettings):
    horizon: int | list[int]
    window: int | Literal["auto"] = "auto"
    hop: int = 1


class Forecast(Monitored[ForecastSettings]):
    settings_class = ForecastSettings
    ports: ClassVar = {"input": ("samples",)}
    by_channel = True

    def __init__(self, settings: ForecastSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        self._forecaster = Forecaster(
            settings.horizon, settings.window, samples.sample_rate, settings.hop
        )
        details = {"horizons": np.atleast_1d(settings.horizon).tolist()}
        self.output = replace(samples, type="estimates", details=details)
        self.monitor = Monitor(
            settings, samples.channels, samples.details["real"], settings.horizon
        )

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            estimates = self._forecaster.update(block.arrays["samples"], block.start)
            self.monitor.watch(block.start, block.arrays["samples"], estimates)
            yield Block(block.stop, estimates.arrays())

    def get_state(self) -> State:
        return self._forecaster.get_state()

    def set_state(self, state: State) -> None:
        self._forecaster = Forecaster.from_state(state)


KIND = Forecast
