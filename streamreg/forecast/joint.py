"""Joint forecasts in competition with separate ones.

Every channel keeps its means and trends, and blends them with the joint forecast. Fitted models are
dear, so among many channels they run only where they earn their place, and in two that stand for
the rest. If they win in both, every channel gets them.
"""

import numpy as np

from streamreg.core.types import Array, Floats, State
from streamreg.forecast.blend import Blend, Rival
from streamreg.forecast.components import Components
from streamreg.forecast.consensus import Consensus
from streamreg.forecast.ensemble import Ensemble
from streamreg.forecast.plan import ForecastPlan, ForecastRows, joined
from streamreg.forecast.pooled import Pooled
from streamreg.forecast.subspace import Subspace, fit_subspace
from streamreg.linalg.spectrum import squared

_FEW = 8  # channels, which all keep their fitted models
_FEW_WHILE_YOUNG = 32
_YOUNGEST = 32  # the age at the first review
_POOR = 0.5  # a subspace that misses this share of the signal is of little use
_SMALL_SHARE = 0.2
_OWN_COMPONENT = 0.5  # the leverage above which a channel shares little with the others


class Joint:
    def __init__(self, plan: ForecastPlan, channels: int) -> None:
        self._plan = plan
        self._channels = channels
        self.separate = Ensemble(plan, channels)
        self._blend = Blend(plan, channels)
        self._components: Components | None = None
        self._pooled = Pooled(plan, channels)
        self._consensus = Consensus(plan, channels)
        self._stride = max(plan.cycle // 4, _YOUNGEST)

    @property
    def subspace(self) -> Subspace | None:
        return self._components.subspace if self._components else None

    @property
    def weights(self) -> Floats:
        """Of the joint forecast, as (channels, horizons)."""
        return self._blend.weights

    @property
    def errors(self) -> Floats:
        """As `Ensemble.errors`."""
        errors = self.separate.errors
        ahead = self._plan.horizons > 0
        errors[0][:, ahead] = self._blend.errors[:, ahead]
        return errors

    def run(self, samples: Array) -> ForecastRows:
        """Forecast from each of the next samples (time, channels), which may be NaN."""
        parts = []
        while len(samples):
            stop = self.separate.stop
            if self._wait(stop - 1) == 1:
                self._review()
            count = self._wait(stop)
            parts.append(self._forecast(samples[:count]))
            samples = samples[count:]
        return joined(parts)

    def skip(self, count: int) -> None:
        self.separate.skip(count)

    def revise(self, samples: Array) -> None:
        self.separate.revise(samples)

    def _wait(self, stop: int) -> int:
        """Samples until the next review after `stop`. A young stream has one as its age doubles."""
        age = stop - self._plan.began
        wait = self._stride - stop % self._stride
        if age < self._stride:
            wait = min(wait, max(1 << age.bit_length(), _YOUNGEST) - age)
        return wait

    def _forecast(self, samples: Array) -> ForecastRows:
        start = self.separate.stop
        forecasts = self.separate.run(samples)
        self._blend.run(forecasts, self._shared(samples, start), samples, start)
        return forecasts

    def _shared(self, samples: Array, start: int) -> Rival:
        """The pooled predictor's forecast, mixed with that of the components."""
        pooled = self._pooled.run(samples, start)
        if not self._components:
            return pooled
        rival = self._components.run(samples, pooled.gaps)
        gains = self._components.subspace.gains
        self._consensus.run(pooled.prediction, rival.prediction, samples, gains, start)
        return pooled._replace(rank=rival.rank)

    def _review(self) -> None:
        """Find the subspace anew, and which channels need models of their own."""
        stop = self.separate.stop
        samples = self.separate.recent(min(stop - self._plan.began, self._plan.window))
        old = self._components
        self._components = None
        if subspace := fit_subspace(samples, self._plan.real):
            self._components = Components(self._plan, subspace, stop)
            self._components.start_from(samples)
            if old:
                self._components.inherit(old)
        else:
            self._consensus.forget()
        wanted = self._needing_models(samples, old.subspace if old else None)
        self._blend.compare_anew(wanted & ~self.separate.fitted, stop)
        if old:
            holding = self.separate.errors[1]
            self._blend.leave_to_rival(self.separate.fitted & ~wanted, holding)
        self.separate.fit_only(wanted)

    def _needing_models(self, samples: Array, old: Subspace | None) -> Array:
        subspace = self.subspace
        few = _FEW if len(samples) >= self._stride else _FEW_WHILE_YOUNG
        if not subspace or self._channels <= few or self._plan.horizons.min() <= 0:
            return np.ones(self._channels, bool)
        wanted = (subspace.gains == 0) | (squared(subspace.basis).sum(axis=1) > _OWN_COMPONENT)
        sharing = np.flatnonzero(subspace.gains)
        probes = sharing[[len(sharing) // 5, 2 * len(sharing) // 3]]
        wanted[probes] = True
        if old:
            signal = subspace.powers.sum() / len(sharing)
            helps = self._blend.own_helps()
            missed = _missed(old, samples[-min(self._stride, len(samples) // 2) :])
            poor = np.median(missed[sharing]) > 1 + _POOR * signal
            # The first subspaces are poor even where the channels share much.
            age = len(samples) / self._stride
            wins = helps & ((self.weights.min(axis=1) < _SMALL_SHARE) | (age > 2))
            if (poor and age >= 0.5) or (wins[probes].all() and age >= 1):
                return np.ones(self._channels, bool)
            # A young subspace loses to the means in any weak channel, and soon recovers.
            wanted |= helps & (age > 1)
            wanted |= self.separate.fitted & ~self._blend.rival_suffices()
            wanted |= missed > np.median(missed[sharing]) * (1.5 + 16 / len(samples) ** 0.5)
        return np.asarray(wanted)

    def get_state(self) -> State:
        return {
            "separate": self.separate.get_state(),
            "blend": self._blend.get_state(),
            "pooled": self._pooled.get_state(),
            "consensus": self._consensus.get_state(),
            "components": self._components.get_state() if self._components else None,
        }

    def set_state(self, state: State) -> None:
        self.separate.set_state(state["separate"])
        self._blend.set_state(state["blend"])
        self._pooled.set_state(state["pooled"])
        self._consensus.set_state(state["consensus"])
        if saved := state["components"]:
            self._components = Components.from_state(self._plan, self._channels, saved)


def _missed(subspace: Subspace, samples: Array) -> Floats:
    """The power that a subspace leaves of each channel, over that of its noise."""
    fitted = subspace.project(samples)[0] @ subspace.basis.conj().T
    return np.asarray(np.nan_to_num(squared(subspace.whitened(samples) - fitted)).mean(axis=0))
