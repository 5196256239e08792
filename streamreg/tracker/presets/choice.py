"""Which preset a tracker's settings ask for."""

from streamreg.tracker.presets import Preset
from streamreg.tracker.presets.phasor import Phasor
from streamreg.tracker.presets.tides import Tides
from streamreg.tracker.settings import TrackerSettings


def preset_of(tracker: TrackerSettings) -> Preset:
    if tracker.tides:
        return Tides(tracker)
    if tracker.latitude is not None:
        raise ValueError("latitude is for tides, which were not asked for")
    return (Phasor if tracker.phasor else Preset)(tracker)
