"""`simulate`: samples from a seeded scene."""

from collections.abc import Iterator
from inspect import signature
from typing import Literal

from pydantic import FiniteFloat, PositiveInt

from streamreg.core.types import Array
from streamreg.simulate import FadingChannel, LineInterference, PlaneWaves, StapClutter
from streamreg_nodes.graph.node import BaseSource, SourceSettings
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
    """A radio channel, an airborne radar, a line of sensors, or wideband waves on any array."""
    samples: PositiveInt | None = None
    """Without it, the stream never ends."""
    seed: int | None = None
    """Another seed gives another scene."""
    paths: int | None = None
    """`fading`: how many paths."""
    doppler: FiniteFloat | None = None
    """`fading`: the largest Doppler shift, in cycles a sample."""
    snr_db: FiniteFloat | None = None
    """`fading`: signal over noise."""
    antennas: int | None = None
    """`stap`: a snapshot has antennas × pulses channels."""
    pulses: int | None = None
    """`stap`: as above."""
    clutter_db: FiniteFloat | None = None
    """`stap`: clutter over noise."""
    target_doppler: FiniteFloat | None = None
    """`stap`: in cycles a pulse."""
    target_amplitude: FiniteFloat | None = None
    """`stap` and `line`: 0 for no target."""
    jammer_db: FiniteFloat | None = None
    """`stap`: jammer over noise. Without it, there is none."""
    jammer_frequency: FiniteFloat | None = None
    """`stap`: in cycles an antenna."""
    ranges: int | None = None
    """`stap`: each run of this many snapshots is a radar cube."""
    target_range: int | None = None
    """`stap`: the target's cell in each cube."""
    sensors: int | None = None
    """`line`: how many sensors."""
    frequencies: list[FiniteFloat] | None = None
    """`line`: the interferers', in cycles a sensor."""
    powers_db: list[FiniteFloat] | None = None
    """Over the noise: of each interferer in `line`, or of each wave in `waves`."""
    correlation: FiniteFloat | None = None
    """`line`: of the noise at neighbouring sensors."""
    target_frequency: FiniteFloat | None = None
    """`line`: in cycles a sensor."""
    positions: list[list[FiniteFloat]] | None = None
    """`waves`, which needs it: each sensor's place, east and north."""
    speed: FiniteFloat | None = None
    """`waves`, which needs it: in the positions' unit a second."""
    bearings: list[FiniteFloat] | None = None
    """`waves`: where each comes from, in degrees clockwise from north."""
    band: list[FiniteFloat] | None = None
    """`waves`: lowest and highest frequency; by default 0.05 to 0.4 of the sample rate."""


class Simulate(BaseSource[SimulateSettings]):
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
        cube = self.settings.ranges or 1
        total = self.settings.samples or 2**62
        size = max(self.settings.block // cube, 1) * cube
        for index in range(start, total, size):
            yield index, self._scene.samples(index, min(size, total - index))


KIND = Simulate
