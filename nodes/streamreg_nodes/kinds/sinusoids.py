"""`sinusoids`: amplitudes and forecasts from a `SinusoidTracker`, or the samples less its tones."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Form
from streamreg.core.types import Array, State
from streamreg.tracker.estimator import SinusoidTracker
from streamreg.tracker.presets.phasor import turned
from streamreg.tracker.removal import Remover, Samples, tracker_for_removal
from streamreg_nodes.kinds._aside import SolverCompiler
from streamreg_nodes.kinds._estimator import with_settings
from streamreg_nodes.kinds._monitors import MonitoredNode, MonitoredSettings
from streamreg_nodes.wire.messages import Block, Stream


class SinusoidsSettings(MonitoredSettings):
    remove: bool = False
    """Send the samples less their tones, half a window late, in place of the estimates."""


class SinusoidsNode(MonitoredNode[SinusoidsSettings, SinusoidTracker]):
    estimator_class = SinusoidTracker
    settings_class = with_settings(SinusoidsSettings, SinusoidTracker)
    by_channel = True
    takes_times = True

    def __init__(self, settings: SinusoidsSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        if (settings.metrics or settings.drift) and (settings.remove or self.estimator.phasor):
            raise ValueError("metrics and drift need forecasts: phasor and remove give none")
        assert self.output
        self.results = self.output
        """What the estimates are, also where samples are sent in their place."""
        self.latest = Block(0, {})
        """The last estimates that were not sent."""
        self._remover = Remover(self.estimator) if settings.remove else None
        if settings.remove:
            self.output = inputs["input"]
            self.holds_back = True

    def arguments(self, samples: Stream) -> dict[str, Any]:
        given = super().arguments(samples)
        if samples.start_time and given.get("start_time"):
            raise ValueError("start_time is for an input with no dates, and this one has them")
        if (given.get("tides") or given.get("start_time")) and not samples.rated:
            raise ValueError(
                "the input has neither dates nor a rate: name its column of dates with --time, "
                "or give --sample-rate and --start-time"
            )
        if given.get("tides") and not given.get("start_time"):
            if not samples.start_time:
                raise ValueError("tides need dates: give the first sample's with --start-time")
            given["start_time"] = samples.start_time
        # A feed that is dated by its arrival is far too rough for an angle.
        if given.get("phasor") and samples.start_time and (samples.dated or not samples.follows):
            given["start_time"] = samples.start_time
        if self.settings.remove:
            given["window"] = given.get("window") or samples.details.get("window")
            return tracker_for_removal(given, self.form(samples)).settings()
        return given

    def describe(self, samples: Stream, form: Form) -> Stream:
        # The stream's form is known before its first sample, and so is the default window.
        self.estimator.window = self.estimator.window_for(form)
        output = super().describe(samples, form)
        if start_time := self.estimator.start_time:
            output = replace(output, start_time=str(start_time), origin=0.0)
        return replace(output, details={**output.details, "window": self.estimator.window})

    def _first_estimates(self, start: int, arrays: dict[str, Array]) -> Estimates:
        with closing(SolverCompiler(np.isrealobj(arrays["samples"]))):
            return super().estimate(start, arrays)

    def estimate(self, start: int, arrays: dict[str, Array]) -> Estimates:
        if self.estimator.index or self.estimator.penalty != "auto":
            estimates = super().estimate(start, arrays)
        else:
            estimates = self._first_estimates(start, arrays)
        if estimates.angle_deg is None or not self.results.origin:
            return estimates
        # The input's clock did not read 0 at the first sample.
        cycles = self.estimator.tones[0] * self.results.origin
        angles = turned(estimates.angle_deg, -cycles)
        return Estimates.of(estimates.arrays() | {"angle_deg": angles})

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not self._remover:
            yield from super().step(port, block)
            return
        if arrays := block.arrays:
            fits = self.estimate(block.start, arrays)
            self.latest = Block(block.stop, fits.arrays()) if len(fits) else self.latest
            cleaned = self._remover.take(block.start, arrays["samples"], arrays.get("times"), fits)
            yield from self._blocks(cleaned)
        if block.last and (rest := self._remover.flush(self.results.uneven)):
            yield from self._blocks(rest)

    def _blocks(self, rows: Samples) -> Iterator[Block]:
        """One for each run of consecutive samples."""
        if not len(rows.indices):
            return
        gaps = np.flatnonzero(np.diff(rows.indices) > 1) + 1
        runs = zip(*(np.split(column, gaps) for column in rows), strict=True)
        for indices, times, samples in runs:
            timing = {"times": times} if self.results.uneven else {}
            yield Block(int(indices[-1]) + 1, {"samples": samples, **timing})

    def get_state(self) -> State:
        tracker = super().get_state()
        if not self._remover:
            return tracker
        return {"tracker": tracker, "remover": self._remover.get_state()}

    def set_state(self, state: State) -> None:
        super().set_state(state["tracker"] if self._remover else state)
        if self._remover:
            self._remover = Remover(self.estimator)
            self._remover.set_state(state["remover"])


KIND = SinusoidsNode
