"""Keeping weights from cancelling a target that is in their training snapshots.

To null a source that lies almost along the steering vector a, weights w must grow long. What they
are working against is `S w`, the pattern on the sensors of whatever reaches their output. So long
weights are allowed only while that pattern is too unlike a to be the target.

Clutter beside a slow target has such a pattern too. But a target is one eigenvalue, where a ridge
of clutter is a crowd of them, all of about the same power.
"""

from streamreg._simd.jit import helper, kernel
from streamreg.core.types import Floats

_LONGEST = 1.5  # ‖w‖² ‖a‖², which is 1 for delay-and-sum weights
_ALIKE = 10.0  # the ratio within which two eigenvalues are of about the same power
_CROWD = 6


@helper
def _cancels(eigen: Floats, aim: Floats, rest: float, mismatch: float, gamma: float) -> bool:
    gain = rest
    length = rest
    along = 0.0
    pattern = 0.0
    for k in range(len(eigen)):
        passed = gamma / (eigen[k] + gamma)
        gain += aim[k] * passed
        length += aim[k] * passed**2
        along += aim[k] * passed * eigen[k]
        pattern += aim[k] * (passed * eigen[k]) ** 2
    return length > _LONGEST * gain**2 and along**2 > (1 - mismatch) * pattern


@helper
def _in_crowd(eigen: Floats, aim: Floats, rest: float) -> bool:
    """Whether the eigenvalue that holds the median of the aim's power is one of a crowd."""
    median = 0
    so_far = aim[0]
    alike = 0
    while so_far < (1 - rest) / 2 and median + 1 < len(eigen):
        median += 1
        so_far += aim[median]
    for value in eigen:
        alike += eigen[median] / _ALIKE < value < eigen[median] * _ALIKE
    return alike >= _CROWD


@kernel
def protect(
    eigen: Floats, aim: Floats, rest: float, mismatch: float, lone: bool, gamma: float
) -> float:
    """The first loading from γ upward that spares a source within `mismatch` of the aim.

    With `lone`, a source that is one of a crowd is not spared.
    """
    if lone and _in_crowd(eigen, aim, rest):
        return gamma
    low = high = gamma
    while _cancels(eigen, aim, rest, mismatch, high):
        low = high
        high = 2 * high
    while high > low * (1 + 1e-10):
        middle = (low + high) / 2
        if _cancels(eigen, aim, rest, mismatch, middle):
            low = middle
        else:
            high = middle
    return high
