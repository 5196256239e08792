"""A target's amplitude in noise of unknown colour."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import output
from streamreg.arrays.design import Beams, Design, SingularError
from streamreg.arrays.training import HoppedCovariance, sensor_block
from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.state import Restorable, pack, unpack
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State


class Beamformer(Restorable):
    """Minimum-variance weights from training snapshots, with a diagonal loading chosen from them.

    With `Q̂ = mean(z z^H) + λ I` over the window, `weights = Q̂⁻¹ a / (a^H Q̂⁻¹ a)`. Either `train`
    it on one stream and `estimate` or `detect` in another, or let `update` train on the stream's
    own past.

    Parameters
    ----------
    steering
        The target's response `a`, one entry for each sensor; or an array of such rows, which gives
        every result its leading axes.
    window
        The number of training snapshots in use.
    loading
        λ, or the rule that picks it: "auto", "loo", "kfold", "ml", "bayes", "ledoit_wolf", "oas".
    hop
        The weights are those of the last training index where `(index + 1) % hop == 0`. They are
        computed only when read.
    joint
        Whether each row of `steering` also gets nulls on the other rows.
    mismatch
        Under `loading="auto"`, a source with less than this share of its power off the steering
        vector is taken for the target, and is not cancelled; `status` then has MISFIT. "auto" is
        0.1, but still cancels a ridge of clutter. 0 trusts the training to hold no target.
    guard
        In `update`, weights trained through index i apply from i + 1 + guard.
    false_alarm
        How often noise alone may set `detected`. Without it, there is no detection.
    sample_rate
        Sets the unit of `time`.
    """

    def __init__(
        self,
        steering: ArrayLike,
        window: int = 128,
        loading: float | str = "auto",
        hop: int = 1,
        *,
        joint: bool = False,
        mismatch: float | str = "auto",
        guard: int = 0,
        false_alarm: float | None = None,
        sample_rate: float = 1.0,
    ) -> None:
        self._design = Design(steering, loading, joint, mismatch)
        self.steering = self._design.steering
        self.rule = self._design.rule
        self._training = HoppedCovariance(window, hop)
        self.window = self._training.window
        self.hop = self._training.hop
        self.guard = checks.whole("guard", guard, least=0)
        self.false_alarm = output.false_alarm_rate(false_alarm)
        self.sample_rate = checks.positive("sample_rate", sample_rate)
        self._schedule = output.Schedule(self._design.row(None, Status.FILLING), false_alarm)
        self._beams: tuple[int, Beams] | None = None

    def train(self, Z: ArrayLike, index: int | None = None) -> None:
        """Take snapshots of shape (time, sensors). `index` numbers the first, to jump a gap."""
        block = sensor_block("Z", Z, self._design.sensors)
        self._training.update(block, checks.block_start(index, self._training.index))

    def _current(self) -> Beams:
        settled = self._training.settled
        if self._beams is None or self._beams[0] != settled:
            svd, status = self._training.factors()
            if svd is None:
                raise SingularError(
                    f"no weights yet: train on at least one hop ({self.hop}) of snapshots "
                    "that are not missing"
                )
            self._beams = settled, Beams(self._design, svd, status)
        return self._beams[1]

    @property
    def weights(self) -> Array:
        """In the shape of `steering`."""
        return self._current().weights

    @property
    def loading(self) -> Any:
        """The λ of `weights`: a number, or one for each row of `steering`."""
        return self._current().loading[()]

    @property
    def spectrum(self) -> Floats:
        """Capon's estimate of the training snapshots' power along each steering vector."""
        return self._current().spectrum[()]

    @property
    def dead_sensors(self) -> list[int]:
        """Those that were silent throughout the window. Their weight is 0."""
        return self._current().dead_sensors.tolist()

    @property
    def status(self) -> Status:
        """The flags of all the steering vectors together."""
        try:
            flags = self._current().status
        except SingularError:
            flags = self._design.row(*self._training.factors())["status"]
        return Status(int(np.bitwise_or.reduce(flags, axis=None)))

    @property
    def missing(self) -> int:
        """How many training snapshots had a missing value or were jumped over."""
        return self._training.missing

    def estimate(self, Y: ArrayLike) -> Array:
        """The target's amplitude `weights^H y` in each snapshot; NaN where one is missing."""
        block = sensor_block("Y", Y, self._design.sensors)
        amplitudes = output.beam_output(self.weights, block)
        return amplitudes[0] if np.ndim(Y) == 1 and len(block) else amplitudes

    def detect(self, Y: ArrayLike, false_alarm: float | None = None) -> Estimates:
        """`estimate` with error bars and detections. The rows are numbered from 0."""
        block = sensor_block("Y", Y, self._design.sensors)
        rate = output.false_alarm_rate(false_alarm) or self.false_alarm
        index = np.arange(len(block))
        fields = output.apply(self._current().row, block, rate)
        return Estimates(index, index / self.sample_rate, **fields)

    def update(self, Y: ArrayLike, index: int | None = None) -> Estimates:
        """Estimate in each snapshot with weights from those before it, and then train on it."""
        block = sensor_block("Y", Y, self._design.sensors)
        start = checks.block_start(index, self._training.index)
        parts = []
        done = 0
        for stop in self._training.hops(block, start):
            self._schedule.add(stop + self.guard, self._design.row(*self._training.factors()))
            # Applied as they come, so that a long block does not pile up weights.
            if stop > start + done:
                parts.append(self._schedule.apply(block[done : stop - start], start + done))
                done = stop - start
        if done < len(block) or not parts:
            parts.append(self._schedule.apply(block[done:], start + done))
        fields = output.stacked(parts)
        return Estimates.of({"time": fields["index"] / self.sample_rate, **fields})

    def get_state(self) -> State:
        names = "window", "hop", "guard", "false_alarm", "sample_rate"
        contents = {
            "settings": self._design.settings() | {name: getattr(self, name) for name in names},
            "training": self._training.get_state(),
            "schedule": self._schedule.get_state(),
        }
        return pack("Beamformer", contents)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = unpack("Beamformer", state)
        restored = cls(**state["settings"])
        restored._training.set_state(state["training"])
        restored._schedule.set_state(state["schedule"])
        return restored
