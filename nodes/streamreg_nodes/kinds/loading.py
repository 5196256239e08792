"""`loading`: re-selects the diagonal loading for each covariance, and gives weights."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from streamreg import Status, _checks
from streamreg.beamformer import steering_vector
from streamreg.factor.thin_svd import Svd
from streamreg.io.recording import map_numpy
from streamreg.selection.loading import RULES, Beam, SingularError, design_beam
from streamreg_nodes.kinds.base import ConfigPath, ConsumerSettings, Node
from streamreg_nodes.wire.messages import Block, Stream


class LoadingSettings(ConsumerSettings):
    steering: ConfigPath | list[float | str]
    """A .npy file, or a list with complex entries as text, like "1+2j"."""
    loading: float | str = "auto"

    def reads(self) -> list[Path]:
        return [self.steering] if isinstance(self.steering, Path) else []


class Loading(Node[LoadingSettings]):
    settings_class = LoadingSettings
    ports: ClassVar = {"input": ("covariance",)}

    def __init__(self, settings: LoadingSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        self._rule = _checks.number_or_rule("loading", settings.loading, RULES)
        try:
            if isinstance(settings.steering, Path):
                values = np.array(map_numpy(settings.steering))
            else:
                values = np.array(
                    [complex(str(entry).replace(" ", "")) for entry in settings.steering]
                )
                values = values if values.imag.any() else values.real
        except ValueError as error:
            raise ValueError(f"steering cannot be read: {error}") from None
        self._steering, training = steering_vector(values), inputs["input"]
        sensors, window = len(training.channels), training.details["window"]
        if len(self._steering) != sensors:
            raise ValueError(f"steering has {len(self._steering)} entries for {sensors} sensors")
        if self._rule == 0 and window < sensors:
            raise ValueError(
                f"loading 0 needs a window of {sensors} snapshots or more, not {window}"
            )
        real = training.details["real"] and self._steering.dtype.kind != "c"
        self._blank = np.full(sensors, np.nan, float if real else complex)
        self.output = replace(training, type="weights", details={"real": real})

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not block.arrays:
            yield Block(block.stop, {})
            return
        arrays, beam = block.arrays, Beam(self._blank, np.nan, Status.EMPTY)
        if "S" in arrays:
            try:
                beam = design_beam(
                    Svd(arrays["U"], arrays["S"], arrays["Vh"]), self._steering, self._rule
                )
            except SingularError:
                beam = beam._replace(status=Status.EMPTY | Status.RANK_DEFICIENT)
        row = {"weights": beam.weights[None], "loading": np.array([beam.loading])}
        yield Block(
            block.stop,
            {"index": arrays["index"], **row, "status": arrays["status"] | int(beam.status)},
        )


KIND = Loading
