"""A beamformer at work on a stream: it trains, and applies weights as they fall due."""

import copy
from contextlib import suppress

import numpy as np

from streamreg.arrays import output
from streamreg.arrays.beams import Beams, no_weights
from streamreg.arrays.covariance import no_rows
from streamreg.arrays.design import BeamDesign, Origin, SingularError
from streamreg.arrays.settings import BeamformerSettings
from streamreg.arrays.training import HoppedWindow
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Form
from streamreg.core.status import Status
from streamreg.core.types import State

_UNTRAINED = Status.FILLING | Status.EMPTY


class BeamEngine:
    def __init__(self, settings: BeamformerSettings, design: BeamDesign, form: Form) -> None:
        self.applying = True
        """Whether chunks are estimated from, or only trained on."""
        self.reach = settings.window
        self.window = HoppedWindow(settings.window, settings.hop, form)
        self._settings = settings
        self._design = copy.copy(design)
        self._schedule = output.Schedule(no_weights(design, _UNTRAINED), settings.false_alarm)
        self._beams: tuple[int, Beams] | None = None
        # The outliers of the latest weights, by index. One may yet prove to be a new source.
        self._outliers: list[int] = []
        self._earlier_outliers = 0

    @property
    def missing(self) -> int:
        return self.window.missing

    @property
    def rejected(self) -> int:
        with suppress(SingularError):
            self.beams()
        return self._earlier_outliers + len(self._outliers)

    def beams(self) -> Beams:
        """Those of the last hop. Raises SingularError if there are none."""
        settled = self.window.settled
        if self._beams is None or self._beams[0] != settled:
            self._beams = settled, Beams(self._design, self.window.training())
            self._count_outliers(self._beams[1])
        return self._beams[1]

    def _count_outliers(self, beams: Beams) -> None:
        oldest = self.window.settled - self.window.window
        self._earlier_outliers += sum(index < oldest for index in self._outliers)
        (places,) = beams.outlying.nonzero()
        self._outliers = self.window.indices()[places].tolist() if len(places) else []

    def row(self) -> output.Row:
        """`Beams.row`, or NaN with the reason in `status` where there are no weights."""
        try:
            return self.beams().row
        except SingularError:
            return no_weights(self._design, self.window.status())

    def advance(self, chunk: Chunk) -> Estimates:
        block = chunk.samples
        start = chunk.start
        if not self.applying:
            self.window.update(block, start)
            return no_rows()
        if len(block) and self._design.origin is not Origin.OWN_PAST:
            self._design.origin = Origin.OWN_PAST
            self._beams = None
        parts = []
        done = 0
        for stop in self.window.hops(block, start):
            self._schedule.add(stop + self._settings.guard, self.row())
            # Applied as they come, so that a long block does not pile up weights.
            if stop > start + done:
                parts.append(self._schedule.apply(block[done : stop - start], start + done))
                done = stop - start
        if done < len(block) or not parts:
            parts.append(self._schedule.apply(block[done:], start + done))
        fields = output.stacked(parts)
        return Estimates.of({"time": fields["index"] / self._settings.sample_rate, **fields})

    def skip(self, count: int) -> None:
        self.advance(Chunk(self.window.index + count, np.empty((0, self._design.sensors))))

    def get_state(self) -> State:
        return {
            "window": self.window.get_state(),
            "schedule": self._schedule.get_state(),
            "origin": self._design.origin.name,
            "outliers": self._outliers,
            "earlier_outliers": self._earlier_outliers,
        }

    def set_state(self, state: State) -> None:
        self.window.set_state(state["window"])
        self._schedule.set_state(state["schedule"])
        self._design.origin = Origin[state["origin"]]
        self._outliers = state["outliers"]
        self._earlier_outliers = state["earlier_outliers"]
