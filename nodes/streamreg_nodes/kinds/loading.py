"""`loading`: re-selects the diagonal loading for each covariance, and gives weights."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import FiniteFloat, PositiveFloat, PositiveInt

from streamreg.arrays.beams import row_of
from streamreg.arrays.design import BeamDesign, Origin
from streamreg.arrays.settings import BeamformerSettings
from streamreg.arrays.training import Training
from streamreg.core.types import Array
from streamreg.io.recording import map_numpy
from streamreg.linalg.svd import Svd
from streamreg.steering import line, space_time
from streamreg_nodes.graph.node import BaseNode, ConfigPath, ConsumerSettings
from streamreg_nodes.kinds._beams import with_beam_settings
from streamreg_nodes.kinds._estimator import arguments
from streamreg_nodes.wire.messages import Block, Stream


class LoadingSettings(ConsumerSettings):
    steering: ConfigPath | list[float | str] | list[list[float | str]] | None = None
    """A .npy file, or a list with complex entries as text, like "1+2j". A row for each target."""
    angle: FiniteFloat | list[FiniteFloat] | None = None
    """In place of `steering`, for a uniform line: degrees from broadside."""
    spacing: PositiveFloat | None = None
    """Of that line, in wavelengths; 0.5 if left out."""
    pulses: PositiveInt | None = None
    """With `angle` and `doppler`, for space-time snapshots."""
    doppler: FiniteFloat | list[FiniteFloat] | None = None
    """In cycles a pulse."""

    def reads(self) -> list[Path]:
        return [self.steering] if isinstance(self.steering, Path) else []


def _given_steering(given: Path | list[float | str] | list[list[float | str]]) -> Array:
    try:
        if isinstance(given, Path):
            return np.array(map_numpy(given))
        values = np.strings.replace(np.array(given, str), " ", "").astype(complex)
    except ValueError as error:
        raise ValueError(f"steering cannot be read: {error}") from None
    return values if values.imag.any() else values.real


def _steering(settings: LoadingSettings, sensors: int) -> Array:
    angle = settings.angle
    pulses = settings.pulses
    doppler = settings.doppler
    if settings.steering is not None:
        if any(key is not None for key in (angle, settings.spacing, pulses, doppler)):
            raise ValueError("steering takes the place of angle, spacing, pulses and doppler")
        return _given_steering(settings.steering)
    if angle is None:
        raise ValueError("steering is missing; or give angle, for a uniform line")
    spacing = settings.spacing or 0.5
    if pulses is None and doppler is None:
        return line(sensors, angle, spacing)
    if pulses is None or doppler is None or sensors % pulses:
        raise ValueError(f"doppler and pulses go together, and pulses must divide {sensors}")
    if isinstance(angle, list) and isinstance(doppler, list) and len(angle) != len(doppler):
        raise ValueError("angle and doppler must list the same number of targets")
    return space_time(sensors // pulses, pulses, angle, doppler, spacing)


def _training(report: dict[str, Array]) -> Training:
    status = int(report["status"][0])
    if "S" not in report:
        return Training(np.empty((0, 0)), None, status)
    svd = Svd(report["U"], report["S"], report["Vh"])
    if "_snapshots" in report:
        return Training(report["_snapshots"], svd, status)
    return Training(svd.Vh.T @ (svd.U * svd.S).T, svd, status)


class Loading(BaseNode[LoadingSettings]):
    settings_class = with_beam_settings(LoadingSettings, "loading", "joint", "mismatch", "outliers")
    ports: ClassVar = {"input": ("covariance",)}

    def __init__(self, settings: LoadingSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        training = inputs["input"]
        sensors = len(inputs["input"].channels)
        steering = _steering(settings, sensors)
        given = arguments(settings, BeamformerSettings)
        given["steering"] = steering
        origin = Origin.CELLS if training.details.get("ranges") else Origin.SEPARATE
        self._design = design = BeamDesign(BeamformerSettings(**given), origin)
        if steering.ndim > 2:
            raise ValueError(f"steering must be a vector or rows of them, not {steering.shape}")
        if design.sensors != sensors:
            raise ValueError(f"steering has {design.sensors} entries for {sensors} sensors")
        design.check_window(training.details["window"])
        self._real = training.details["real"] and steering.dtype.kind != "c"
        details = {
            "real": self._real,
            "shape": list(steering.shape),
            "ranges": training.details.get("ranges"),
        }
        self.output = replace(training, type="weights", details=details)

    def place(self, name: str, tables: Mapping[str, Mapping[str, Any]]) -> None:
        """The training is a stream's own past if a beamformer applies these weights to it."""
        trained_on = tables[self.settings.input].get("input")
        applied_to = [each.get("input") for each in tables.values() if each.get("weights") == name]
        if self._design.origin is Origin.SEPARATE and trained_on in applied_to:
            self._design.origin = Origin.OWN_PAST

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if not (arrays := block.arrays):
            yield Block(block.stop, {})
            return
        row = row_of(self._design, _training(arrays))
        row = row | {"weights": row["weights"].astype(float if self._real else complex)}
        rows = {name: array[None] for name, array in row.items()}
        yield Block(block.stop, {"index": arrays["index"], **rows})


KIND = Loading
