"""`sinusoids`: amplitudes and forecasts from a `SinusoidTracker`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from streamreg import SinusoidTracker
from streamreg.core.types import State
from streamreg_nodes.kinds._monitors import Monitor, Monitored, MonitoredSettings
from streamreg_nodes.wire.messages import Block, Stream


class SinusoidsSettings(MonitoredSettings):
    """The tracker's arguments, with its defaults."""

    frequencies: list[float] | Literal["auto"]
    window: int | None = None
    penalty: float | str | None = None
    horizon: int | list[int] | None = None
    hop: int | None = None
    error_bars: bool | None = None
    allow_aliasing: bool | None = None
    follow: bool | None = None
    harmonics: int | None = None
    max_tones: int | None = None
    noise_variance: float | None = None
    folds: int | None = None


class Sinusoids(Monitored[SinusoidsSettings]):
    settings_class = SinusoidsSettings
    ports: ClassVar = {"input": ("samples",)}
    by_channel = True
    takes_times = True

    def __init__(self, settings: SinusoidsSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        if samples.uneven and (settings.metrics or settings.drift):
            raise ValueError("metrics and drift need even times, to have a sample at each forecast")
        arguments = settings.model_dump(
            exclude=set(MonitoredSettings.model_fields), exclude_none=True
        )
        self._tracker = SinusoidTracker(sample_rate=samples.sample_rate, **arguments)
        self._tracker.check_aliasing(samples.details["real"])
        horizons = np.atleast_1d(self._tracker.horizon).tolist()
        details = {"horizons": horizons}
        if settings.frequencies != "auto":
            details["frequencies"] = self._tracker.tones.tolist()
        self.output = replace(samples, type="estimates", details=details)
        self.monitor = Monitor(
            settings, samples.channels, samples.details["real"], self._tracker.horizon
        )

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            samples = block.arrays["samples"]
            start = block.start
            estimates = self._tracker.update(samples, start, block.arrays.get("times"))
            yield Block(block.stop, estimates.arrays())
            self.monitor.watch(start, samples, estimates)

    def get_state(self) -> State:
        return self._tracker.get_state()

    def set_state(self, state: State) -> None:
        self._tracker = SinusoidTracker.from_state(state)


KIND = Sinusoids
