"""`simulate`: samples from a seeded scene."""

from collections.abc import Iterator
from inspect import signature
from typing import Literal

from pydantic import FiniteFloat, PositiveInt

from streamreg._types import Array
from streamreg.simulate import FadingChannel, StapClutter
from streamreg_nodes.kinds.base import Source, SourceSettings
from streamreg_nodes.wire.messages import Stream


class SimulateSettings(SourceSettings):
    """The keys after `samples` are the scene's arguments, and have its defaults."""

    scene: Literal["fading", "stap"]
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


class Simulate(Source[SimulateSettings]):
    settings_class = SimulateSettings

    def __init__(self, settings: SimulateSettings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        scene = FadingChannel if settings.scene == "fading" else StapClutter
        others = {*SourceSettings.model_fields, "scene", "samples"}
        arguments = settings.model_dump(exclude=others, exclude_none=True)
        if foreign := sorted(set(arguments) - set(signature(scene).parameters)):
            raise ValueError(f"{foreign[0]} does not apply to the scene {settings.scene!r}")
        self._scene = scene(**arguments)
        self.describe(self._scene.samples(0, 0), settings.sample_rate or 1.0)

    def read(self, start: int) -> Iterator[tuple[int, Array]]:
        size, total = self.settings.block, self.settings.samples or 2**62
        for index in range(start, total, size):
            yield index, self._scene.samples(index, min(size, total - index))


KIND = Simulate
