"""A window's spectrum, from its plain factor, and the λ that the default rule picks from it."""

import math

import numpy as np

from streamreg._simd import LANES, WIDTH, get, load, packs, store, where
from streamreg._simd.jit import helper, unsigned
from streamreg._simd.stages import stage
from streamreg.linalg.bidiagonal import decompose
from streamreg.linalg.padded import zeros
from streamreg.linalg.projection import NEGLIGIBLE
from streamreg.linalg.spectrum import EPS
from streamreg.regression.memory import (
    ENERGY,
    PIVOTS,
    SCALES,
    SPREADS,
    Memory,
)
from streamreg.selection.penalty import select_by_likelihood


@stage
def measure(memory: Memory, w: int, index: int) -> None:
    """Bring `SPREADS` up to date, and `SCALES` if columns are standardised."""
    plan = memory.plan[0]
    window = memory.windows[w]
    upper = memory.plain[w]
    columns = memory.columns[w]
    if window.measured == index:
        return
    window.measured = index
    size = len(upper)
    pivots = columns[PIVOTS]
    sums = memory.spare[0]
    for k in packs(0, size):
        above = zeros(sums)
        for j in range(min(k + WIDTH, size) - 1, plan.free - 1, -1):
            entries = load(upper[j], k)
            above += pivots[j] * entries * entries.conjugate()
        store(sums, k, above)
    spreads = columns[SPREADS]
    energy = columns[ENERGY]
    scales = columns[SCALES]
    mass = window.mass
    for k in range(unsigned(plan.free), unsigned(size)):
        spreads[k] = pivots[k] + sums[k].real
    for k in range(unsigned(plan.free), unsigned(size if plan.standardize else 0)):
        # A constant column has no spread to go by. Any scale well above its rounding will do.
        spread = spreads[k] if spreads[k] > NEGLIGIBLE * energy[k] else energy[k]
        scales[k] = spread / mass if (spread > 1e-280 * mass) & (mass > 0) else 1.0


@stage
def find_spectrum(memory: Memory, w: int, index: int) -> None:
    measure(memory, w, index)
    free = memory.plan[0].free
    window = memory.windows[w]
    upper = memory.plain[w]
    columns = memory.columns[w]
    singular = memory.singular[w]
    power = memory.power[w]
    shrink = memory.reals[0]
    (size, width) = upper.shape
    n = len(singular)
    energy = 1e-300
    for k in range(free, size):
        energy += columns[SPREADS, k] / columns[SCALES, k]
    norm = math.sqrt(energy)
    for k in packs(0, width):
        scales = load(columns, SCALES, (k, columns.shape[1] - k))
        place = get(LANES) + k
        penalised = (place >= free) & (place < size)
        store(shrink, k, where(penalised, 1 / (norm * math.sqrt(scales)), 1.0))
    # Moved down the diagonal to end with the last pack, the problem spans the fewest packs.
    shift = width - columns.shape[1]
    for j in range(free, size):
        root = math.sqrt(columns[PIVOTS, j])
        row = memory.square[j + shift]
        store(row, 0, 0.0)
        for k in packs(0, width):
            at = (k + shift, width - k - shift)
            store(row, at, root * load(upper[j], k) * load(shrink, k))
        row[j + shift] = root * shrink[j]
    decompose(memory.square[: size + shift], singular, power, memory.reals, memory.spare)
    rank = n - window.dead
    while rank > 0 and singular[rank - 1] < 8 * EPS:
        rank -= 1
    for k in range(n):
        singular[k] *= norm if k < rank else 0.0
    for t in range(power.shape[1]):
        explained = 0.0
        residual = columns[PIVOTS, size + t]
        for k in range(rank):
            explained += power[k, t]
        for k in range(rank, n):
            residual += power[k, t]
        # A target that the free columns explain leaves only rounding error.
        varies = explained + residual > NEGLIGIBLE * columns[ENERGY, size + t]
        for k in range(rank if varies else 0, n):
            power[k, t] = 0.0
        power[n, t] = residual if varies else 0.0


@helper
def _select_by_ml(memory: Memory, w: int) -> None:
    fits = memory.fits[w]
    room = memory.reals
    samples = room[0, :1]
    penalty = room[0, 1 : 1 + len(fits)]
    samples[0] = memory.windows[w].samples
    status = room[1].view(np.int64)
    select_by_likelihood(memory.singular[w : w + 1], samples, memory.power[w], 0.0, penalty, status)
    for t in range(len(fits)):
        if fits[t].due:
            fits[t].penalty = penalty[t]
            fits[t].flags = status[t]


@stage
def select(memory: Memory, w: int) -> None:
    """Apply the default rule to the fits that are due, without leaving compiled code."""
    _select_by_ml(memory, w)
