"""False tones in coloured noise."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from battery.disturbances import white
from benchmarks import Row
from benchmarks.accuracy import finding
from streamreg import SinusoidTracker

_WINDOWS = 100
_POLES = ([0.9], [0.99], [-0.9], [0.7 + 0.55j, 0.7 - 0.55j])


def false_tones(seed: int) -> Iterator[Row]:
    rng = np.random.default_rng([seed, 128])
    for window in 128, 512:
        shares = []
        for poles in _POLES:
            for real in True, False:
                noise = lfilter([1], np.poly(poles), white(rng, window * _WINDOWS, real))
                found = SinusoidTracker("auto", window, hop=window).update(noise).frequencies
                shares.append(np.isfinite(found).any(axis=1).mean())
        scene = f'`frequencies="auto"`, window {window}: red, blue and resonant noise'
        measured = f"false tones in {max(shares):.0%} of windows at worst"
        yield finding(scene, measured, "5%", max(shares) <= 0.05)


CASES = {"false-tones": false_tones}
