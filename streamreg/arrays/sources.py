"""From a scan to sources, each of which keeps its place in the results."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamreg.arrays.scan import Scan
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.spectrum import squared

_ALIKE = 0.7  # the squared cosine above which a bin cannot tell two waves apart
_FEWEST_BINS = 0.1  # of them all: a wave that fewer can tell from another has less support
_FAINTEST = 0.04  # of the first source's support
_CONTRAST = 1.5  # over the support of the median wave
_WIDTH = 15.0  # degrees, over which a place's claim on a bearing falls by e
_FADING = 0.98  # of those claims, each time that the place is filled
_RELUCTANCE = 0.1  # to give a place to another source, beside its strongest claim


def strongest(scan: Scan, steering: Array, bearings: Floats, most: int) -> list[int]:
    """The waves of up to `most` sources. Waves are numbered by bearing, and then by speed.

    A further peak counts only by the bins that can tell it from those before, which leaves out
    grating lobes. `steering` is (bins in use, waves, sensors).
    """
    found = [int(scan.spectrum.argmax())]
    if most == 1:
        return found
    by_bearing = scan.spectrum.reshape(len(bearings), -1)
    peaks = _peaks(by_bearing.max(axis=1), bearings)
    waves = peaks * by_bearing.shape[1] + by_bearing[peaks].argmax(axis=1)
    means = scan.votes.mean(axis=0)
    least = max(_FAINTEST * means[found[0]], _CONTRAST * np.median(means))
    candidates = steering[:, waves]
    distinct = np.ones(candidates.shape[:2], bool)
    while len(found) < most:
        overlap = squared(np.vecdot(candidates, steering[:, found[-1], None]))
        distinct &= overlap < _ALIKE * steering.shape[-1] ** 2
        voters = np.maximum(distinct.sum(axis=0), _FEWEST_BINS * len(distinct))
        support = (scan.votes[:, waves] * distinct).sum(axis=0) / voters
        if not (support > least).any():
            break
        found.append(int(waves[np.where(support > least, means[waves], -1).argmax()]))
    return found


def _peaks(heights: Floats, bearings: Floats) -> Ints:
    """Local maxima around the compass. The two ends of a sector are not neighbours."""
    order = np.argsort(bearings % 360)
    heights = heights[order]
    steps = np.diff(bearings[order] % 360, append=bearings[order[0]] % 360 + 360)
    joined = steps < 5 * np.median(steps) + 1e-9
    above_next = (heights >= np.roll(heights, -1)) | ~joined
    above_last = (heights > np.roll(heights, 1)) | ~np.roll(joined, 1)
    return order[above_next & above_last]


class Places:
    """Each place remembers the bearings that it has held, so a source that pauses gets it back."""

    def __init__(self, count: int, bearings: Floats) -> None:
        self._bearings = bearings
        self.claims = np.zeros((count, len(bearings)))

    def assign(self, found: Ints) -> Ints:
        """A place for each of these entries of the bearings, which come strongest first."""
        claims = self.claims[:, found] - _RELUCTANCE * self.claims.max(axis=1, keepdims=True)
        # Among unused places, a stronger source takes an earlier one.
        claims -= 1e-9 * np.outer(np.arange(len(claims)), np.arange(len(found), 0, -1))
        places: Ints = linear_sum_assignment(claims.T, maximize=True)[1]
        apart = np.abs((self._bearings - self._bearings[found, None] + 180) % 360 - 180)
        self.claims[places] = _FADING * self.claims[places] + np.exp(-apart / _WIDTH)
        return places
