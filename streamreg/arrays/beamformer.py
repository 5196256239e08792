"""A target's amplitude in noise of unknown colour."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import format_1, output
from streamreg.arrays.beams import Beams
from streamreg.arrays.design import BeamDesign, SingularError
from streamreg.arrays.engine import BeamEngine
from streamreg.arrays.settings import BeamformerSettings
from streamreg.arrays.snapshots import check_window, sensor_block
from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, State


class Beamformer(BeamformerSettings, Estimator[BeamEngine]):
    """MVDR weights from training snapshots, with a diagonal loading chosen from them.

    With `Q̂ = mean(z z^H) + λ I` over the window, `weights = Q̂⁻¹ a / (a^H Q̂⁻¹ a)`. Either `train`
    it on one stream and `estimate` or `detect` in another, or let `update` train on the stream's
    own past. Weights are computed only when they are used or read.
    """

    _samples_name = "snapshots"
    _from_format_1 = staticmethod(format_1.beamformer)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._design = BeamDesign(self)
        self._applying = True
        if sensors := self._names.pop("steering", None):
            self._names["snapshots"] = sensors
        check_window(self.window, self._design.sensors)

    def train(self, Z: ArrayLike, index: int | None = None) -> None:
        """Take snapshots of shape (time, sensors). `index` numbers the first, to jump a gap."""
        self._feed("Z", Z, index, applying=False)

    def update(self, Y: ArrayLike, index: int | None = None) -> Estimates:
        """Estimate in each snapshot with weights from those before it, and then train on it."""
        return self._feed("Y", Y, index, applying=True)

    def estimate(self, Y: ArrayLike) -> Array:
        """The target's amplitude `weights^H y` in each snapshot; NaN where one is missing."""
        block = self._block("Y", Y)
        amplitudes = output.beam_output(self.weights, block)
        return amplitudes[0] if np.ndim(Y) == 1 and len(block) else amplitudes

    def detect(self, Y: ArrayLike, false_alarm: float | None = None) -> Estimates:
        """`estimate` with error bars and detections. The rows are numbered from 0."""
        block = self._block("Y", Y)
        rate = output.false_alarm_rate(false_alarm) or self.false_alarm
        index = np.arange(len(block))
        fields = output.apply(self._beams().row, block, rate)
        found = Estimates(index, index / self.sample_rate, **fields)
        return found.labelled(self._design.layout(self.sample_rate))

    @property
    def weights(self) -> Array:
        """In the shape of `steering`."""
        return self._beams().weights

    @property  # type: ignore[misc]
    def loading(self) -> Any:
        """The λ of `weights`: a number, or one for each row of `steering`."""
        return self._beams().loading[()]

    @loading.setter
    def loading(self, setting: float | str) -> None:
        if "loading" in vars(self):
            raise AttributeError("loading cannot be changed: make a new Beamformer")
        vars(self)["loading"] = setting

    @property
    def spectrum(self) -> Floats:
        """Capon's estimate of the training snapshots' power along each steering vector."""
        return self._beams().spectrum[()]

    @property
    def snapshot_weights(self) -> Floats:
        """The weight in Q̂ of each of the window's snapshots that is not missing, oldest first.

        An outlier has 0. The others have 1 over their number, unless the noise has heavy tails.
        """
        return self._beams().snapshot_weights

    @property
    def mirrored(self) -> Any:
        """Whether Q̂ is averaged with its mirror image: once, or for each row of `steering`."""
        return self._beams().mirrored[()]

    @property
    def dead_sensors(self) -> list[int]:
        """Those that were silent throughout the window, or keep missing. Their weight is 0."""
        return self._beams().dead_sensors.tolist()

    @property
    def status(self) -> Status:
        """The flags of all the steering vectors together."""
        if self._engine is None:
            return Status.FILLING | Status.EMPTY
        try:
            flags = self._engine.beams().status
        except SingularError:
            flags = self._engine.row()["status"]
        return Status(int(np.bitwise_or.reduce(flags, axis=None)))

    def check(self, form: Form) -> None:
        if form.shape != (self._design.sensors,):
            raise ValueError(
                f"steering has {self._design.sensors} entries for {form.channels} sensors"
            )

    def layout(self, form: Form) -> Layout:
        return self._design.layout(self.sample_rate)

    def _block(self, name: str, values: ArrayLike) -> Array:
        return sensor_block(name, values, self._design.sensors, self._names.get("snapshots"))

    def _feed(self, name: str, values: ArrayLike, index: int | None, applying: bool) -> Estimates:
        chunk = Chunk(checks.block_start(index, self.index), self._block(name, values))
        self._applying = applying
        if self._engine:
            self._engine.applying = applying
        return self._take(chunk, None, {"snapshots": values})

    def _beams(self) -> Beams:
        if self._engine is None or self._engine.window.status() & Status.EMPTY:
            raise SingularError(
                f"no weights yet: train on at least one hop ({self.hop}) of snapshots "
                "that are not missing"
            )
        return self._engine.beams()

    def _new_engine(self, form: Form) -> BeamEngine:
        engine = BeamEngine(self, self._design, form)
        engine.applying = self._applying
        return engine

    def _resume(self, state: State) -> None:
        super()._resume(state)
        assert self._engine
        if self._engine.window.index != self.index:
            raise ValueError("its window is not at its index")
