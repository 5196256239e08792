"""What is fixed about a tracker once its first samples have shown whether they are real."""

import numpy as np

from streamreg.tracker.tones import Tones


class Model:
    def __init__(
        self, tones: Tones, window: int, horizons: list[int], real: bool, error_bars: bool
    ) -> None:
        self.tones = tones
        self.window = window
        self.real = real
        self.error_bars = error_bars
        self.dtype = np.dtype(float if real else complex)
        self.columns = len(tones) * (2 if real else 1)
        self.horizons = len(horizons)
        self.lead = max(*horizons, 1)
        """How far ahead forecasts are scored."""
        steps = horizons if self.lead in horizons else [*horizons, self.lead]
        self.ahead = tones.at(np.array(steps))
        """Phasors from a window's end to each horizon, and to `lead` if that is not one."""
        self.scored = steps.index(self.lead)
        self.reach = np.maximum(steps, 0) / self.lead
        """How much of the scored forecasts' unexplained error each horizon is taken to share."""
