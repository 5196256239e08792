"""Tidal constants: all the standard constituents at once, under a prior of smooth response."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats
from streamreg.tracker.modulation import Modulation
from streamreg.tracker.presets import Preset, Wrapper
from streamreg.tracker.presets.constituents import DAY, HOUR, Astronomy, prior_covariance, standard
from streamreg.tracker.prior import AmplitudePrior
from streamreg.tracker.settings import LARGEST_DESIGN
from streamreg.tracker.shapes import Shape
from streamreg.tracker.stream import FixedEngine

_USUAL_WINDOW = 30 * DAY
_SHORTEST_WINDOW = DAY
_FEWEST_DATES = 16  # that can contradict a sample rate
_SCREENED = 24  # the largest constituents
_SCREENED_IN_A_SEASON = 40
_SEASON = 90 * DAY
_ROWS_IN_A_WINDOW = 720  # at least, by default, as far as there are samples


def _most_samples() -> int:
    return LARGEST_DESIGN // len(standard().names)


class Tides(Preset):
    name = "tides"

    def fixed(self) -> dict[str, Any]:
        if self.tracker.latitude is None:
            raise ValueError("tides need the gauge's latitude, for the nodal corrections")
        names, frequencies, _ = standard()
        return {
            "frequencies": frequencies,
            "names": names,
            "prior_cov": None,
            "harmonics": 1,
            "follow": False,
            "envelope": 0,
            "phasor": None,
        }

    def defaults(self) -> dict[str, Any]:
        rate = self.tracker.sample_rate
        window = self.tracker.window or min(max(round(_USUAL_WINDOW * rate), 1), _most_samples())
        hop = max(min(round(HOUR * rate), window // _ROWS_IN_A_WINDOW), 1)
        # The prior carries the constituents that a slow gauge aliases.
        return {"window": window, "hop": hop, "allow_aliasing": True, "residual": True}

    def meet(self, step: float, dates: int) -> None:
        """The default window follows the sample rate."""
        tracker = self.tracker
        agrees = dates < _FEWEST_DATES or 0.5 < step * tracker.sample_rate < 2
        if tracker.sample_rate == 1:
            tracker.sample_rate = 1 / step
            vars(tracker).update(self.replaced)
            Preset.__init__(self, tracker)
        elif "window" in self.replaced and not agrees:
            raise ValueError(
                f"the dates are {step:g} s apart, but sample_rate is one in "
                f"{1 / tracker.sample_rate:g} s: leave it out, or give the window in samples"
            )

    def check(self, form: Form) -> None:
        tracker = self.tracker
        usual = round(_USUAL_WINDOW * tracker.sample_rate)
        if "window" in self.replaced and usual > _most_samples():
            raise ValueError(
                f"tides take a window of at most {_most_samples():,} samples, not {usual:,}: check "
                "sample_rate, which is counted per second, or decimate"
            )
        if not form.real:
            raise ValueError("tides need real samples: give a current's components as two channels")
        if tracker.start_time is None:
            raise ValueError("tides need dates: give them as times, or the first as start_time")
        assert tracker.window
        if not form.timed and (seconds := tracker.window / tracker.sample_rate) < _SHORTEST_WINDOW:
            raise ValueError(
                f"tides need a window of a day or more, and {tracker.window:,} samples at a "
                f"sample_rate of {tracker.sample_rate:g} a second are {seconds:g} s"
            )

    def layout(self, layout: Layout) -> Layout:
        return replace(layout, greenwich=True)

    def shapes(self) -> list[Shape]:
        prior = AmplitudePrior(prior_covariance(), len(standard().names))
        # All of them would take all the noise of their bands, and the slow ones the surge. The
        # noise's filter would learn those holes, and trust those bands too much.
        # In a long window the holes are narrow, and what is left out would widen the intervals.
        long = (self.tracker.window or 0) >= _SEASON * self.tracker.sample_rate
        prior.screened_tones = _SCREENED_IN_A_SEASON if long else _SCREENED
        return [Modulation(self._factors), prior]

    def engine(self, fitting: FixedEngine, form: Form) -> "Constants":
        return Constants(fitting)

    def _factors(self, seconds: Floats) -> Array:
        tracker = self.tracker
        assert tracker.latitude is not None
        # A first call with no samples makes an engine before there is a date.
        start = datetime.fromisoformat(str(tracker.start_time or "2000-01-01"))
        astronomy = Astronomy(tracker.latitude, start)
        return astronomy.factors(seconds).T


class Constants(Wrapper):
    """Some constituents are always too close for the window, and their error bars allow for it."""

    def advance(self, chunk: Chunk) -> Estimates:
        estimates = self._fitting.advance(chunk)
        estimates.status[...] &= ~int(Status.UNRESOLVED | Status.RANK_DEFICIENT)
        return estimates
