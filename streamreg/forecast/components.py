"""Forecasts of all channels, by way of their shared components."""

import numpy as np

from streamreg.core.types import Array, Ints, State
from streamreg.forecast.blend import Blend, Rival
from streamreg.forecast.ensemble import Ensemble
from streamreg.forecast.plan import ForecastPlan, restore_all
from streamreg.forecast.prediction_filter import WIDEST_HOLE
from streamreg.forecast.subspace import Subspace, restored_subspace
from streamreg.forecast.vector import LAGS, bridge_vector, fit_vector, run_vector


class Components:
    """In one subspace. Each has models of its own, blended with a vector autoregression."""

    def __init__(self, plan: ForecastPlan, subspace: Subspace, stop: int) -> None:
        self.subspace = subspace
        self._plan = plan._replace(seasons=(), brief=True)
        self._ensemble = Ensemble(self._plan, subspace.rank)
        self._ensemble.stop = stop
        self._blend = Blend(self._plan, subspace.rank)
        self._latest = np.full((LAGS, subspace.rank), np.nan, complex)
        self._horizons = np.append(plan.horizons, 1)  # the last is to bridge holes
        self._taps = fit_vector(self._latest, self._horizons, plan.real)

    def start_from(self, samples: Array) -> None:
        """Fit every model to the latest samples (time, channels)."""
        components = self.subspace.project(samples)[0]
        self._ensemble.start_from(components)
        self._taps = fit_vector(components, self._horizons, self._plan.real)
        self._latest = np.vstack([self._latest, components])[-LAGS:]

    def inherit(self, old: "Components") -> None:
        """Carry over the record of errors from an earlier subspace."""
        (matrix, offset) = self.subspace.conversion(old.subspace)
        nearest = np.abs(matrix).argmax(axis=0)

        def convert(values: Array) -> Array:
            return np.asarray((values.T @ matrix + offset).T)

        self._ensemble.inherit(old._ensemble, nearest, convert)
        self._blend.inherit(old._blend, nearest, convert)
        holes = np.isnan(self._latest)
        self._latest[holes] = convert(old._latest.T).T[holes]

    def run(self, samples: Array, gaps: Ints) -> Rival:
        """Forecast from each of the next samples (time, channels). `gaps` are as in `Rival`."""
        start = self._ensemble.stop
        (components, strayed) = self.subspace.project(samples)
        forecasts = self._ensemble.run(components)
        recent = np.vstack([self._latest, components])
        if len(holes := np.flatnonzero((gaps > 0) & (gaps <= WIDEST_HOLE))):
            bridge_vector(self._taps[:, :, -1], recent, LAGS + holes)
        self._latest = recent[-LAGS:].copy()
        vector = run_vector(self._taps, recent[1:])[:, :-1].transpose(0, 2, 1).copy()
        self._blend.run(forecasts, Rival(vector, gaps), components, start)

        made = forecasts.prediction.transpose(0, 2, 1).reshape(-1, self.subspace.rank)
        expanded = self.subspace.expanded(made).reshape(len(samples), -1, samples.shape[1])
        prediction = expanded.transpose(0, 2, 1).copy()
        prediction[strayed] = np.nan
        return Rival(prediction, gaps, self.subspace.rank)

    def get_state(self) -> State:
        return {
            "subspace": self.subspace._asdict(),
            "ensemble": self._ensemble.get_state(),
            "blend": self._blend.get_state(),
            "latest": self._latest,
            "taps": self._taps,
        }

    @classmethod
    def from_state(cls, plan: ForecastPlan, channels: int, state: State) -> "Components":
        restored = cls(plan, restored_subspace(state["subspace"], channels), plan.began)
        restored._ensemble.set_state(state["ensemble"])
        restored._blend.set_state(state["blend"])
        restore_all({"latest": restored._latest, "taps": restored._taps}, state)
        return restored
