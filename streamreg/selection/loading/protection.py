"""Keeping weights from cancelling a target that is in their training snapshots.

To null a source that lies almost along the steering vector a, weights w must grow long. What they
are working against is `S w`, the pattern on the sensors of whatever reaches their output. So long
weights are allowed only while that pattern is too unlike a to be the target.
"""

from streamreg._jit import helper, kernel
from streamreg._types import Floats

_LONGEST = 1.5  # ‖w‖² ‖a‖², which is 1 for delay-and-sum weights


@helper
def _cancels(eigen: Floats, aim: Floats, rest: float, mismatch: float, gamma: float) -> bool:
    gain, length, along, pattern = rest, rest, 0.0, 0.0
    for k in range(len(eigen)):
        passed = gamma / (eigen[k] + gamma)
        gain += aim[k] * passed
        length += aim[k] * passed**2
        along += aim[k] * passed * eigen[k]
        pattern += aim[k] * (passed * eigen[k]) ** 2
    return length > _LONGEST * gain**2 and along**2 > (1 - mismatch) * pattern


@kernel
def protect(eigen: Floats, aim: Floats, rest: float, mismatch: float, gamma: float) -> float:
    """The first loading from γ upward that spares a source within `mismatch` of the aim."""
    low = high = gamma
    while _cancels(eigen, aim, rest, mismatch, high):
        low, high = high, 2 * high
    while high > low * (1 + 1e-10):
        middle = (low + high) / 2
        if _cancels(eigen, aim, rest, mismatch, middle):
            low = middle
        else:
            high = middle
    return high
