"""A window's spectrum, from its plain factor, and the λ of greatest likelihood for it."""

import math

import numpy as np

from streamreg._simd import LANES, WIDTH, get, load, packs, store, where
from streamreg._simd.jit import bare, unsigned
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
from streamreg.regression.noise import effective_rows
from streamreg.regression.units import safe_penalty
from streamreg.selection.penalty import search_likelihood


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
    if not plan.standardize:
        return
    for k in range(unsigned(plan.free), unsigned(size)):
        # A constant column has no spread to go by. Any scale well above its rounding will do.
        spread = spreads[k] if spreads[k] > NEGLIGIBLE * energy[k] else energy[k]
        scales[k] = spread / mass if (spread > 1e-280 * mass) & (mass > 0) else 1.0


@stage
def find_spectrum(memory: Memory, w: int, index: int) -> None:
    """Fill in `singular`, `power` and `samples`, for the standardised penalised columns."""
    measure(memory, w, index)
    free = memory.plan[0].free
    window = memory.windows[w]
    upper = memory.plain[w]
    columns = memory.columns[w]
    singular = memory.singular[w]
    power = memory.power[w]
    shrink = memory.reals[0]
    size, width = upper.shape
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
    memory.samples[w] = window.samples


@stage
def allow_for_noise(memory: Memory, w: int, index: int) -> None:
    """Make a spectrum's `r0 / (N − n)` the noise that the amplitudes feel."""
    plan = memory.plan[0]
    power = memory.power[w]
    if plan.prior:
        memory.samples[w] += effective_rows(memory, w, index)[0] - memory.windows[w].count
    if plan.colours_penalty:
        for t in range(power.shape[1]):
            power[len(power) - 1, t] *= memory.fits[w, t].quietness


@bare
def guarded(memory: Memory, w: int, t: int, penalty: float) -> float:
    """The λ of `auto`, from that of greatest posterior for the window's spectrum."""
    plan = memory.plan[0]
    columns = memory.columns[w]
    least = np.inf
    for k in range(plan.free, len(memory.table)):
        if columns[SPREADS, k] > NEGLIGIBLE * columns[ENERGY, k]:
            least = min(least, columns[SPREADS, k] / columns[SCALES, k])
    spectrum = memory.singular[w], memory.power[w, :, t], memory.samples[w]
    return safe_penalty(penalty, spectrum, least, plan.real > 0)


@stage
def select(memory: Memory, w: int) -> None:
    """Apply `auto` or `ml` to the fits that are due, without leaving compiled code."""
    fits = memory.fits[w]
    spectra = memory.singular[w : w + 1], memory.samples[w : w + 1], memory.power[w]
    penalty = memory.reals[0, : len(fits)]
    prior = memory.plan[0].prior
    search_likelihood(spectra, prior, memory.search, penalty, memory.flags)
    for t in range(len(fits)):
        if fits[t].due:
            fits[t].penalty = guarded(memory, w, t, penalty[t]) if prior else penalty[t]
            fits[t].flags = memory.flags[t]
