"""`forecast`: forecasts, intervals and running errors from a `Forecaster`."""

from typing import Any

from streamreg.core.estimator import Form
from streamreg.core.types import State
from streamreg.forecast.estimator import Forecaster
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._monitors import MonitoredNode, MonitoredSettings
from streamreg_nodes.wire.messages import Stream


class Forecast(MonitoredNode[MonitoredSettings, Forecaster]):
    estimator_class = Forecaster
    settings_class = with_settings(MonitoredSettings, Forecaster)
    by_channel = True
    takes_times = True

    def __init__(self, settings: MonitoredSettings, inputs: dict[str, Stream]) -> None:
        # Where times only follow a sensor's clock, the samples themselves are even.
        vars(self)["takes_times"] = not inputs["input"].follows
        super().__init__(settings, inputs)

    @property
    def _is_shard(self) -> bool:
        return self.settings.input.endswith("/split")

    def arguments(self, samples: Stream) -> dict[str, Any]:
        given = super().arguments(samples)
        if not self._is_shard:
            return given
        if given.get("align", "none") != "none":
            raise ValueError("align needs all of a packet's channels, so shards does not apply")
        # Results would otherwise depend on which channels happen to share a shard.
        return given | {"joint": False}

    def form(self, samples: Stream) -> Form:
        return super().form(samples)._replace(timed=samples.uneven and self.takes_times)

    def set_state(self, state: State) -> None:
        if self._is_shard and state.get("format") == 1:
            state = state | {"settings": state["settings"] | {"joint": False}}
        super().set_state(state)


KIND = Forecast
