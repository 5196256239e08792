"""`simulate`: samples from a seeded scene."""

from collections.abc import Iterator
from inspect import signature
from typing import Literal

from pydantic import FiniteFloat, PositiveInt

from streamreg._types import Array
from streamreg.simulate import FadingChannel, LineInterference, PlaneWaves, StapClutter
from streamreg_nodes.kinds.base import Source, SourceSettings
from streamreg_nodes.wire.messages import Stream

_SCENES: dict[str, type[FadingChannel | StapClutter | LineInterference | PlaneWaves]] = {
    "fading": FadingChannel,
    "stap": StapClutter,
    "line": LineInterference,
    "waves": PlaneWaves,
}


class SimulateSettings(SourceSettings):
    """The keys after `samples` are the scene's arguments, and have its defaults."""

    scene: Literal["fading", "stap", "line", "waves"]
    samples: PositiveInt | None = None
    """Without it, the stream never ends."""
    seed: int | None = None
    paths: int | None = None
    doppler: FiniteFloat | None = None
    snr_db: FiniteFloat | None = None
    antennas: int | None = None
    pulses: int | None = None
    clutter_db: FiniteFloat | None = None
    target_doppler: FiniteFloat | None = None
    target_amplitude: FiniteFloat | None = None
    jammer_db: FiniteFloat | None = None
    jammer_frequency: FiniteFloat | None = None
    ranges: int | None = None
    target_range: int | None = None
    sensors: int | None = None
    frequencies: list[FiniteFloat] | None = None
    powers_db: list[FiniteFloat] | None = None
    correlation: FiniteFloat | None = None
    target_frequency: FiniteFloat | None = None
    positions: list[list[FiniteFloat]] | None = None
    speed: FiniteFloat | None = None
    bearings: list[FiniteFloat] | None = None
    band: list[FiniteFloat] | None = None


class Simulate(Source[SimulateSettings]):
    settings_class = SimulateSettings

    def __init__(self, settings: SimulateSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        scene = _SCENES[settings.scene]
        others = {*SourceSettings.model_fields, "scene", "samples"}
        arguments = settings.model_dump(exclude=others, exclude_none=True)
        if foreign := sorted(set(arguments) - set(signature(scene).parameters)):
            raise ValueError(f"{foreign[0]} does not apply to the scene {settings.scene!r}")
        if scene is PlaneWaves:
            if missing := sorted({"positions", "speed"} - set(arguments)):
                raise ValueError(f"{missing[0]} is missing")
            arguments["sample_rate"] = settings.sample_rate or 1.0
        self._scene = scene(**arguments)
        self.describe(self._scene.samples(0, 0), settings.sample_rate)
        if settings.ranges:
            if (settings.samples or 0) % settings.ranges:
                raise ValueError(f"samples must be whole cubes of {settings.ranges} range cells")
            self.output.details["ranges"] = settings.ranges

    def read(self, start: int) -> Iterator[tuple[int, Array]]:
        cube, total = self.settings.ranges or 1, self.settings.samples or 2**62
        size = max(self.settings.block // cube, 1) * cube
        for index in range(start, total, size):
            yield index, self._scene.samples(index, min(size, total - index))


KIND = Simulate
