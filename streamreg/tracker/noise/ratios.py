"""How much of the noise reaches each tone's amplitude, measured on the span.

A short filter cannot whiten next to a ramp or a line, and leaves a hole there. Harmonics that make
whole cycles in a window do not reach a tone at all. So this is not left to a model.
"""

import math
from typing import NamedTuple

from streamreg._simd import WIDTH, load, store
from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats
from streamreg.tracker.noise.algebra import inner
from streamreg.tracker.noise.span import Room, Span, count_rows, take_out

HIGH = 4.0
"""A ratio above this may come from a step in the span, and not from the noise."""
_FALLEN = 30.0  # how many times quieter the span's later half is, once a step has passed
_SCATTER = 10.0  # the most by which a variance that is measured on two windows falls short
_MOST_ABSORBED = 0.8


class Target(NamedTuple):
    """What a filter is for."""

    cycles: Floats
    """Each tone's frequency, in cycles per nominal sample."""
    pace: float
    """The mean time from one sample to the next, in nominal samples."""
    window: int
    settled: bool
    """Whether the span is as long as it will get."""
    age: float
    """Of the present colour, in spans."""


@bare
def shortest_measured(window: int, room: Room) -> int:
    """The shortest span on which a window slides far enough to show its scatter."""
    return window + -(-window // 4) + len(room.lower)


@stage
def measure_ratios(span: Span, room: Room, taps: Array, target: Target) -> None:
    """Fill in `room.ratios` and `room.scatter` for a filter. The tones must be factored.

    The ratios are overlapping batch means (Meketon and Schmeiser, 1984).
    """
    length = len(span.samples)
    order = len(taps) - 1
    whitened = room.whitened[:length]
    whitened.fill(0)
    for first in range(order, length, WIDTH):
        value = 0.0
        for i in range(order + 1):
            value += taps[i] * load(room.residual, (first - i, length - first))
        store(whitened, (first, length - first), value)
    size = len(span.rows) - span.free
    weights = room.weights[:length]
    if order or not len(span.bridged):
        take_out(span, room, size, whitened)
    else:
        weights = room.dropped[:length]
        _bridge(span, room, weights)
    skip = len(room.lower)
    energy = inner(weights, whitened, whitened).real + 1e-300
    # The tones absorb the noise of a few samples beside a long gap, so it only seems quiet.
    least = 1.0 if 2 * count_rows(weights) < length - skip else 1e-12
    half = max(min(target.window // 2, length // 8), 1)
    # Batches that overlap by half are worth a third more than those that do not.
    margin = math.exp(2 * math.sqrt(1.5 * half / length))
    tones = len(target.cycles)
    # A step takes a whole window to pass, so only a shorter stretch can miss it. That would miss
    # the harm of a gap too.
    gapless = count_rows(room.weights[:length]) > length - skip
    stretch = target.window // 4 if gapless else target.window
    for tone in range(tones):
        whole = 0.0
        late = 0.0
        scatter = 0.0
        room.scatter[tone] = 0
        for k in range(tone * size // tones, (tone + 1) * size // tones):
            column = span.rows[span.free + k, span.start : span.start + length]
            powers = _batch_powers(weights, column, whitened, half)
            whole += powers[0]
            late += powers[1]
            sliding = weights[skip:], column[skip:], whitened[skip:]
            scatter += _window_power(sliding, target.window, target.window)
            room.scatter[tone] += _window_power(sliding, target.window, stretch)
        absorbed = min(_absorbed(span, target, tone, 2 * half), _MOST_ABSORBED)
        ratio = whole / (energy * (1 - absorbed))
        if ratio > HIGH and _FALLEN * late < whole:
            ratio = 3 * late / energy
        elif ratio < 1:
            # The least ratio sets λ, which must not grow with what crowded tones absorb.
            ratio = min(margin * whole / (energy * (1 - 2 * half / length)), 1.0)
        absorbed = _absorbed(span, target, tone, target.window)
        if absorbed < _MOST_ABSORBED and scatter < math.inf:
            ratio = min(ratio, _SCATTER * scatter * length / (energy * (1 - absorbed)))
        room.ratios[tone] = max(ratio, least)


@bare
def _bridge(span: Span, room: Room, weights: Floats) -> None:
    """Put in `room.whitened` what the fit leaves of the bridged samples, and mark them."""
    for t, sample in enumerate(span.bridged):
        left = room.residual[t]
        if span.samples[t] != span.samples[t]:
            left = sample
            for k, coefficient in enumerate(room.coefficients):
                left -= coefficient * span.rows[k, span.start + t]
        weights[t] = left == left
        room.whitened[t] = left if left == left else 0


@bare
def _batch_powers(weights: Floats, column: Array, values: Array, half: int) -> tuple[float, float]:
    """The batches' summed power, and the same as the later ones tell it about their own mean."""
    whole = 0.0
    earlier = 0.0
    count = 0
    total = 0.0
    power = 0.0
    for first in range(0, len(values) + half, half):
        later = inner(weights[first : first + half], column[first:], values[first:])
        whole += abs2(earlier + later) / 2
        earlier = later
        if len(values) // 2 <= first <= len(values) - half:
            count += 1
            total += later
            power += abs2(later)
    late = (power - abs2(total) / count) / (count - 1) * len(values) / half
    return whole, late if count > 2 else whole


@stage
def _window_power(sliding: tuple[Floats, Array, Array], window: int, shortest: int) -> float:
    """The variance of a sliding window's sum, over its length. Infinite if it can hardly slide.

    `sliding` has the rows' weights, a column and the values. It is measured on stretches no shorter
    than `shortest`, so that those which hold a step can be passed over. One that is quiet because
    of a gap is never taken for the quietest.
    """
    weights, column, values = sliding
    if 4 * len(values) < 5 * window:
        return math.inf
    stretches = max((len(values) - window) // max(shortest, 16), 1)
    count = (len(values) - window) // stretches
    summed = 0.0
    for t in range(window):
        summed += column[t].conjugate() * values[t]
    mean = 0.0
    least = math.inf
    for stretch in range(stretches):
        total = 0.0
        power = 0.0
        for t in range(stretch * count, (stretch + 1) * count):
            summed += column[t + window].conjugate() * values[t + window]
            summed -= column[t].conjugate() * values[t]
            total += summed
            power += abs2(summed)
        variance = max(power - abs2(total) / count, 1e-12 * power) / (count * window)
        mean += variance / stretches
        reach = weights[stretch * count : (stretch + 1) * count + window]
        if 4 * count_rows(reach) > 3 * len(reach):
            least = min(least, variance)
    return min(mean, _SCATTER * least)


@bare
def _absorbed(span: Span, target: Target, tone: int, batch: int) -> float:
    """About the share of a batch's power that the fit of this tone and its neighbours took out."""
    scale = math.pi * batch * target.pace
    columns = span.free * _overlap(scale * target.cycles[tone])
    for cycles in target.cycles:
        columns += _overlap(scale * (cycles - target.cycles[tone]))
    return float(columns * batch / len(span.samples))


@bare
def _overlap(angle: float) -> float:
    """The main lobe of sinc²."""
    return math.exp(-angle * angle / 3) if abs(angle) < math.pi else 0.0
