"""What is decided as rows come: which window to use, and when to renew λ and the colour."""

from streamreg._simd.jit import bare, summing, unsigned
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats
from streamreg.linalg.padded import dot
from streamreg.regression.memory import ENERGY, FIXED, PIVOTS, RECORD, Memory
from streamreg.regression.recent import note_error
from streamreg.regression.shifts import forgive, spans_shift, watch
from streamreg.regression.unequal import relative_variance

_HANDICAP = 1.01  # of each window against the next longer, so that luck alone seldom shortens it
_LOUD = 0.15  # of the window's sum of squared variances


@bare
def compete(memory: Memory, t: int, row: Array, weight: float) -> None:
    """Record each window's error on a row that it has yet to see. One left out has weight 0."""
    place = memory.progress[0].index % RECORD
    size = len(memory.table)
    if memory.plan[0].prior and weight > 0:
        watch(memory, t, row)
    for w in range(len(memory.windows)):
        fit = memory.fits[w, t]
        errors = memory.errors[w, t]
        y = row[size + t]
        error = abs(y - dot(row, memory.unknowns[w, t], size))
        # A window that was empty is taken to have predicted 0.
        error = min(error if error == error else abs(y), 1e300) if weight > 0 else 0.0
        if memory.plan[0].rejects and weight > 0 and memory.windows[w].count > 2 * size:
            note_error(fit, min(weight * error * error, 1e300))
        leaving = errors[place]
        errors[place] = error
        fit.score += error - leaving
        if place == 0 or leaving > fit.score:
            fit.score = _sum(errors, 0, RECORD)
    if memory.plan[0].prior:
        forgive(memory, t)


@bare
def choose(memory: Memory, t: int) -> int:
    """The window with the best record. Under `auto`, only the longest may span a shift."""
    best = 0
    bar = memory.fits[0, t].score
    for w in range(1, len(memory.windows)):
        bar /= _HANDICAP
        better = memory.fits[w, t].score < bar and memory.windows[w].count > 0
        if better and not (memory.plan[0].prior and spans_shift(memory, w, t)):
            best = w
            bar = memory.fits[w, t].score
    return best


@bare
def _is_loud(memory: Memory, w: int, t: int, index: int) -> bool:
    """Whether a stored row is so noisy, by the law, that it sways the error bars by itself."""
    law = memory.laws[w, t]
    place = index & (len(memory.rows) - 1)
    if not (law.gain and memory.weights[place] > 0):
        return False
    row = memory.rows[place]
    variance = relative_variance(law, row, row[len(memory.table) + t], memory.weights[place])
    return bool(variance**2 > law.unevenness * max(_LOUD * memory.windows[w].count, 4.0))


@bare
@summing
def _sum(values: Floats, start: int, stop: int) -> float:
    result = 0.0
    for k in range(unsigned(start), unsigned(stop)):
        result += values[k]
    return result


@bare
def _changed(energy: float, mark: float) -> bool:
    return (4 * energy < mark) | (energy > 16 * mark)


@bare
def _is_timed(index: int, period: int, wait: int, rest: int) -> bool:
    """Whether a row is on a timetable. A window at rest keeps only one turn in `rest`."""
    return wait == 0 and (rest == 1 or (index + 1) % (rest * period) == 0)


@bare
def _schedule_colour(memory: Memory, w: int, t: int, prompt: bool, rest: int, unread: int) -> None:
    """Decide whether the colour is due: on its own timetable, or if the fit is `prompt`ed."""
    fit = memory.fits[w, t]
    index = memory.progress[0].index
    period = memory.windows[w].colour_every
    wait = -(index + 1) % period
    due = prompt or _is_timed(index, period, wait, rest)
    fit.colour_since = 0 if due else fit.colour_since + 1
    fit.colour_due = due and (wait or period) > unread


@stage
def schedule(memory: Memory, w: int, collapsed: bool, unread: int) -> None:
    """Decide whether λ is due: on the timetable, while rows are few, or after an abrupt change.

    No λ is selected that another would replace within the next `unread` rows.
    """
    plan = memory.plan[0]
    index = memory.progress[0].index
    window = memory.windows[w]
    columns = memory.columns[w]
    size = len(memory.table)
    filling = index - plan.began < window.length
    x_energy = _sum(columns[ENERGY], plan.lead, size)
    pivots = memory.ridge_columns[w, 0, PIVOTS] if window.suspended else columns[PIVOTS]
    few = window.count > 0 and (filling or 2 * window.count < window.length)
    # While rows are few, λ is renewed whenever the evidence for it has grown by an eighth.
    evidence = max(window.count - size, min(window.count, size))
    wait = -(index + 1) % window.every
    replaced_in = wait or window.every
    renewed_in = int(evidence) // 7 + 1  # at the latest, as long as the window fills
    if few and index + renewed_in - plan.began < window.length:
        replaced_in = min(replaced_in, renewed_in)
    wanted = plan.selection != FIXED and replaced_in > unread
    window.due = 0
    for t in range(len(memory.targets)):
        fit = memory.fits[w, t]
        y_energy = columns[ENERGY, size + t]
        residual = pivots[size + t]
        abrupt = collapsed | _changed(x_energy, fit.x_mark) | _changed(y_energy, fit.y_mark)
        abrupt |= window.count > 2 * size + 8 and _changed(residual, fit.residual_mark)
        rest = plan.rest if memory.targets[t].chosen != w else 1
        fit.since += 1
        due = abrupt or _is_timed(index, window.every, wait, rest)
        due = due or (few and 8 * fit.since >= evidence)
        fit.due = due and wanted
        if plan.coloured:
            prompt = abrupt or (few and 4 * fit.colour_since >= evidence)
            prompt |= _is_loud(memory, w, t, index) or _is_loud(memory, w, t, index - window.reach)
            _schedule_colour(memory, w, t, prompt, rest, unread)
        if rest > 1 and filling and w > 0:
            # It has the same rows as the longest window, and takes that one's λ.
            longest = memory.fits[0, t]
            fit.penalty = longest.penalty
            fit.flags = longest.flags
            fit.due = 0
            fit.colour_due = 0
            due = longest.since == 0
        if due:
            fit.x_mark = x_energy
            fit.y_mark = y_energy
            fit.residual_mark = residual
            fit.since = 0
        if due and (plan.selection != FIXED or plan.standardize) and not plan.corrects:
            memory.factors[w, t * plan.own].slides = 0
        if abrupt:
            fit.stamp = -1
        window.due |= fit.due
