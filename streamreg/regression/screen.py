"""Screening each row for outliers as it comes, in the target and in the regressors.

A target is judged by `core.outliers`, against least squares on the longest window. So the verdicts
depend neither on λ nor on the hop. A spike in a regressor with a small coefficient makes no error
that stands out, and yet would pin that coefficient to 0. So regressors are also judged alone.
"""

import numpy as np

from streamreg._simd.jit import abs2, bare, unsigned
from streamreg._simd.stages import stage
from streamreg.core import outliers
from streamreg.core.types import Array
from streamreg.linalg.padded import add_multiple, copy, dot
from streamreg.regression.events import is_amount, is_response, note_amount, note_kept
from streamreg.regression.memory import ENERGY, KEPT, PIVOTS, REJECTED, Memory
from streamreg.regression.noise import effective_rows, learn_screen_law, least_squares
from streamreg.regression.recent import note_change, note_error
from streamreg.regression.shifts import note_rejected, note_shift
from streamreg.regression.unequal import relative_variance

SPIKE = 4.0
"""Times the limit for an error: regressors need not be Gaussian, so they get twice the distance."""
FOLLOWED = 0.02
"""A target has followed a spike only if it moved by this share of its error, in squares."""
FEWEST = 5
"""Degrees of freedom that a variance needs before anything is judged by it."""
_FIRST_REVIEW = 12  # rows beyond the number of unknowns
_LAW_MARGIN = 2.0  # the law is an estimate, and the gate's scale may be half the window's
_TIES_SPAN = 64
_TIED_SPIKE = 900.0  # times a tied column's whole energy


@bare
def _deviation(memory: Memory, row: Array, k: int) -> tuple[complex, float]:
    """An entry less its column's mean, and the energy about that. It is 0 without an intercept."""
    columns = memory.columns[0]
    mean = memory.plain[0, 0, k] * memory.plan[0].lead
    energy = columns[ENERGY, k]
    return row[k] - mean, max(energy - columns[PIVOTS, 0] * abs2(mean), 1e-12 * energy)


@bare
def _count_far(memory: Memory, row: Array, limit: float) -> int:
    """How many regressors lie further from their means than the limit, in variances."""
    reach = limit / memory.windows[0].mass
    far = 0
    for k in range(unsigned(memory.plan[0].lead), unsigned(len(memory.table))):
        deviation, energy = _deviation(memory, row, k)
        far += abs2(deviation) > reach * energy
    return far


@bare
def _is_spike(memory: Memory, row: Array, k: int, limit: float) -> bool:
    """A column that mostly repeats itself is an indicator or a setting, and may move much more."""
    deviation, energy = _deviation(memory, row, k)
    constant = energy <= 1e-12 * memory.columns[0, ENERGY, k]
    if constant or not abs2(deviation) * memory.windows[0].mass > limit * energy:
        return False
    ties = 0
    pairs = 0
    ring = len(memory.rows) - 1
    index = memory.progress[0].index
    for age in range(1, min(_TIES_SPAN, memory.windows[0].reach)):
        later = (index - age) & ring
        earlier = (index - age - 1) & ring
        if memory.weights[later] > 0 and memory.weights[earlier] > 0:
            pairs += 1
            ties += memory.rows[later, k] == memory.rows[earlier, k]
    return 2 * ties <= pairs or abs2(deviation) > _TIED_SPIKE * energy


@bare
def _leverage(memory: Memory, row: Array) -> float:
    """`x G⁻¹ x^H` for the window's Gram matrix G: infinite for a row in a new direction."""
    upper = memory.plain[0]
    columns = memory.columns[0]
    size = len(upper)
    reduced = memory.spare[0]
    copy(row, reduced, size)
    leverage = 0.0
    for j in range(size):
        entry = reduced[j]
        if columns[PIVOTS, j] > 0:
            leverage += abs2(entry) / columns[PIVOTS, j]
        elif abs2(entry) > 1e-20 * columns[ENERGY, j]:
            return np.inf
        add_multiple(reduced, -entry, upper[j], j + 1, size)
    return leverage


@stage
def _refit(memory: Memory, t: int) -> bool:
    """Make a target's reference afresh. False if the window has too few rows to judge errors by."""
    plan = memory.plan[0]
    target = memory.targets[t]
    size = len(memory.table)
    least_squares(memory, 0, t, memory.references[t])
    rows, faded = effective_rows(memory, 0, memory.progress[0].index - 1)
    # With few rows for each unknown, each one moves the fit and has a leverage to reckon with.
    target.reference_life = int(rows / 8) if rows > 4 * size + 16 else 0
    target.spike_limit = np.inf
    if rows > FEWEST + 1:
        target.spike_limit = SPIKE * outliers.threshold(rows - 1, plan.real > 0)
    freedom = rows - size + memory.windows[0].dead
    if not freedom >= FEWEST:
        return False
    # Slow noise lingers near zero at times. A row no worse than the window's own does no harm.
    variance = memory.columns[0, PIVOTS, size + t] / (freedom * faded)
    gate = memory.gates[t]
    if outliers.bound(gate) == np.inf or outliers.scale(gate) < variance / 2:
        outliers.rescale(gate, variance, freedom, plan.real > 0)
    return True


@bare
def _holds_spike(memory: Memory, t: int, row: Array, error: complex, bound: float) -> bool:
    """Whether a regressor has a spike that the target did not follow, and that has not lasted."""
    target = memory.targets[t]
    size = len(memory.table)
    found = -1
    unmoved_error = error
    limit = target.spike_limit
    if abs2(error) > outliers.bound(memory.gates[t]):
        limit /= SPIKE  # only the row's leverage could excuse such an error
    for k in range(memory.plan[0].lead, size):
        if _is_spike(memory, row, k, limit):
            found = k
            unmoved_error += memory.references[t, k] * _deviation(memory, row, k)[0]
    if found < 0:
        target.spikes = 0
        return False
    moved = abs2(unmoved_error) > outliers.bound(memory.gates[t]) + FOLLOWED * abs2(error)
    followed = moved and abs2(error) <= bound
    if followed or (bound == np.inf and _is_spike(memory, row, size + t, SPIKE)):
        return False
    return _note_spike(memory, t, row[found])


@bare
def _note_spike(memory: Memory, t: int, value: complex) -> bool:
    """False once spikes have come for so long that they are a change."""
    target = memory.targets[t]
    target.spikes += 1
    target.spike = value
    return bool(target.spikes <= memory.plan[0].patience)


@bare
def _repeats_spike(memory: Memory, t: int, row: Array) -> bool:
    """A fill value repeats, for as long as it lasts. So does a spike that passes along taps."""
    target = memory.targets[t]
    repeats = False
    if target.run and 0 < target.spikes <= memory.plan[0].patience:
        for k in range(memory.plan[0].lead, len(memory.table)):
            repeats |= row[k] == target.spike
    return repeats


@bare
def _begin_change(memory: Memory, t: int) -> None:
    target = memory.targets[t]
    target.changed_at = memory.progress[0].index - target.run
    note_shift(memory, t, target.changed_at)
    # Errors will be large for a window, and may hide outliers.
    target.review_age = memory.windows[0].length
    target.review_at = target.changed_at + target.review_age
    for w in range(len(memory.windows)):
        note_change(memory.fits[w, t], outliers.scale(memory.gates[t]))


@bare
def blames_regressor(memory: Memory, t: int) -> bool:
    """Whether the latest row was rejected for a spike among its regressors."""
    target = memory.targets[t]
    return bool(target.verdict == REJECTED and 0 < target.spikes <= memory.plan[0].patience)


@bare
def _loudness(memory: Memory, t: int, row: Array, prediction: complex, weight: float) -> float:
    """How many times the usual variance a row may have, where noise grows with the reading."""
    learn_screen_law(memory, t, memory.progress[0].index - 1)
    law = memory.screen_laws[t]
    if not law.gain:
        return 1.0
    return max(_LAW_MARGIN * relative_variance(law, row, prediction, weight), 1.0)


@bare
def _rejects(memory: Memory, t: int, row: Array, weight: float) -> bool:
    """A usual row costs O(n). Any other is judged by a fresh fit and its leverage, in O(n²)."""
    plan = memory.plan[0]
    target = memory.targets[t]
    gate = memory.gates[t]
    size = len(memory.table)
    value = row[size + t]
    # A fill value is judged by the fit from before it, even once the window has drained.
    stuck = target.run > 0 and value == target.last_value
    target.last_value = value
    note_amount(memory, t, value)
    if _repeats_spike(memory, t, row):
        return True
    spread = 1 / weight
    prediction = dot(row, memory.references[t], size)
    usual = abs2(value - prediction) <= spread * outliers.bound(gate)
    usual = usual and target.reference_life > 0 and not _count_far(memory, row, target.spike_limit)
    if usual or (stuck and not target.spikes and not is_amount(memory, t, value)):
        target.reference_life -= 1
        target.spikes = 0
    else:
        judgeable = _refit(memory, t)
        prediction = dot(row, memory.references[t], size)
        spread += _leverage(memory, row)
        if abs2(value - prediction) > spread * outliers.bound(gate):
            spread *= _loudness(memory, t, row, prediction, weight)
        bound = spread * outliers.bound(gate) if spread < np.inf else np.inf
        error = value - prediction
        response = abs2(error) > bound and is_response(memory, t, row, complex(error))
        if not response and _holds_spike(memory, t, row, error, bound):
            return True
        event = response or is_amount(memory, t, value)
        alone = not judgeable and not target.spikes and not event
        if alone and _is_spike(memory, row, size + t, target.spike_limit):
            return bool(target.run < plan.patience or stuck)
        if spread == np.inf:
            return False
        # An error that has grown step by step is the noise's own wandering.
        if event or (not target.run and abs2(error - target.last_error) < bound / 4):
            spread *= max(2 * abs2(error) / (bound + 1e-300), 1.0)
    verdict = outliers.judge(gate, value, prediction, spread, plan.patience, plan.real > 0)
    if verdict == outliers.REJECT:
        return True
    target.last_error = value - prediction
    if len(memory.windows) == 1:  # competing windows note their own errors
        note_error(memory.fits[0, t], min(abs2(value - prediction) / spread, 1e300))
    if verdict == outliers.CHANGE:
        _begin_change(memory, t)
    return False


@stage
def screen(memory: Memory, row: Array, weight: float) -> None:
    """Turn the verdict of each target that is an outlier from `KEPT` to `REJECTED`."""
    for t in range(len(memory.targets)):
        target = memory.targets[t]
        if target.verdict != KEPT:
            continue
        if _rejects(memory, t, row, weight):
            target.verdict = REJECTED
            target.run += 1
            note_rejected(memory, t)
            continue
        target.run = 0
        note_kept(memory, t, row[len(memory.table) + t])
        if memory.windows[0].count < 0.5:
            # The first rows have none before them to be judged by.
            target.review_age = min(len(memory.table) + _FIRST_REVIEW, memory.windows[0].reach)
            target.review_at = memory.progress[0].index + target.review_age
