"""Fitting a variance that has a floor, and a part that grows as a power of a known distance.

Rows at like distances are pooled in bins, so that the iterations cost the same for any number.
"""

import math

from streamreg._simd.jit import abs2, bare, summing
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats

BINS = (4, 32)
"""The shape of their table. Its rows sum the distances' powers 0, 1 and 2, and `_ENERGY`."""
_ENERGY = 3  # of the residuals
_BINS_TO_TYPICAL = 10
_ROUNDS = 8
_LEAST_FLOOR = 1e-4  # of the mean variance, so that no row's weight is infinite


@bare
def pool(distances: Floats, residuals: Array, fading: Floats, bins: Floats) -> None:
    """Fill in the bins. The distances must have a mean square of 1."""
    last = bins.shape[1] - 1
    for b in range(last + 1):
        for row in range(len(bins)):
            bins[row, b] = 0.0
    for i in range(len(distances)):
        distance = distances[i]
        weight = fading[i]
        energy = weight * abs2(residuals[i])
        place = _BINS_TO_TYPICAL * math.sqrt(distance)
        b = int(place) if place < last else last
        bins[0, b] += weight
        bins[1, b] += weight * distance
        bins[2, b] += weight * distance * distance
        bins[_ENERGY, b] += energy


@stage
def fit_levels(bins: Floats, power: int, room: Floats) -> tuple[float, float, float]:
    """The relative variance `floor + slope × distance ** power`, whose mean over the rows is 1.

    Returns those two, and twice the log likelihood that they gain. `room` is shaped as `bins`.
    """
    counts = bins[0]
    count = 0.0
    size = 1e-300
    energy = 1e-300
    for b in range(len(counts)):
        count += counts[b]
        size += bins[power, b]
        energy += bins[_ENERGY, b]
    for b in range(len(counts)):
        scale = count / counts[b] if counts[b] > 1e-200 else 0.0
        room[0, b] = bins[power, b] / size * scale
        room[1, b] = bins[_ENERGY, b] / energy * scale
    share, evidence = _score(room[0], room[1], counts)
    return 1 - share, share * count / size, evidence


@bare
@summing
def _score(sizes: Floats, squares: Floats, counts: Floats) -> tuple[float, float]:
    """Fisher's scoring for the share s in `1 − s + s × size`. Sizes and squares average 1."""
    floor = 0.5
    gain = 0.5
    for _ in range(_ROUNDS):
        total = 1e-300
        size_sum = 0.0
        size_squares = 0.0
        square_sum = 0.0
        cross = 0.0
        for i in range(len(sizes)):
            weight = counts[i] / (floor + gain * sizes[i]) ** 2
            total += weight
            size_sum += weight * sizes[i]
            size_squares += weight * sizes[i] * sizes[i]
            square_sum += weight * squares[i]
            cross += weight * sizes[i] * squares[i]
        spread = max(size_squares - size_sum * size_sum / total, 1e-12 * size_squares) + 1e-300
        slope = max(cross - size_sum * square_sum / total, 0.0) / spread
        floor = max((square_sum - slope * size_sum) / total, floor / 4, _LEAST_FLOOR)
        gain = max(cross - floor * size_sum, 0.0) / (size_squares + 1e-300)
    evidence = 0.0
    for i in range(len(sizes)):
        if counts[i] > 0:
            variance = floor + gain * sizes[i]
            evidence += counts[i] * (1 - math.log(variance) - squares[i] / variance)
    return gain / (floor + gain), evidence
