"""Which waves a wideband beam is meant to pass."""

import numpy as np

from streamreg.arrays.loading.protection import least_share
from streamreg.arrays.settings import HALF_POWER, NEAR
from streamreg.core.types import Array, Floats
from streamreg.linalg.spectrum import squared

_SIDE = np.concatenate([np.geomspace(0.01, 5, 60), np.arange(5.5, 180.5, 0.5)])
TURNS = np.concatenate([-_SIDE[::-1], [0], _SIDE])
"""From the beam's bearing, in degrees: finely spaced near it, however narrow the beam is."""
_PROBES = 32  # frequencies over which the beam's gain is averaged


class MainBeam:
    """The bearings at which delay-and-sum passes half of a wave's power, over the whole band.

    One bin cannot tell: at low frequencies every wave is within its half-power beam, and at high
    ones it has grating lobes.
    """

    def __init__(self, leads: Floats, frequencies: Floats) -> None:
        """`leads` is (`TURNS`, sensors)."""
        self._leads = leads
        lags = leads - leads[len(leads) // 2]
        probes = frequencies[:: -(-len(frequencies) // _PROBES)]
        gains = [squared(np.exp(2j * np.pi * each * lags).mean(axis=1)) for each in probes]
        self._inside = np.mean(gains, axis=0) >= least_share(HALF_POWER)

    def holds(self, frequency: float, signature: Array) -> bool:
        """Whether a wave from inside is near the signature, and none outside is twice as near."""
        waves = np.exp(-2j * np.pi * frequency * self._leads)
        mismatch = 1 - squared(waves @ signature) / len(signature)
        return bool(mismatch[self._inside].min() <= min(NEAR, 2 * mismatch.min() + 1e-12))
