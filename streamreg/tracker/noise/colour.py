"""Learning the noise's colour: a filter that whitens it, and how well that works at each tone.

The tones are projected out of every lag of the residual. A filter fitted to the residual alone
would notch the error of the tones' own fit.
"""

import math

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array
from streamreg.tracker.colours import Colours
from streamreg.tracker.noise.algebra import inner, solve_lower
from streamreg.tracker.noise.autoregression import (
    fit_filter,
    keep_covariance,
    mark_rows,
    output_variance,
)
from streamreg.tracker.noise.filters import CLEARLY, fit_whitening, gain_at, margin, scatter
from streamreg.tracker.noise.ratios import HIGH, Target, measure_ratios, shortest_measured
from streamreg.tracker.noise.repetition import variance_of_copies
from streamreg.tracker.noise.span import (
    FEWEST,
    Room,
    Span,
    SpanFit,
    count_rows,
    drop_unmarked,
    factor_columns,
    fit_columns,
)

_PREDICTABLE = 0.1  # the most that a predictor may leave of the noise, for it to bridge gaps
_COMB = 0.03  # a ratio that white noise does not fall to by chance
_SHORTFALL = 3.0  # of a measured ratio, by chance
_MOST_STUDENT = 1.5


@stage
def _project_lags(span: Span, room: Room, order: int) -> None:
    """Take out of the covariance what the tones explain of each lag. Leaves the tones factored."""
    size = len(span.rows) - span.free
    for k in range(size):
        room.used[k] = span.free + k
    drop_unmarked(span, room)
    factor_columns(span, room, size)
    weights = room.weights[order : len(span.samples)]
    share = 1 / count_rows(weights)
    for k in range(size):
        tone = span.rows[span.free + k, span.start + order :]
        for i in range(order + 1):
            room.cross[i, k] = inner(weights, tone, room.residual[order - i :])
    for i in range(order + 1):
        solve_lower(room.gram, 0, room.cross[i, :size])
        for j in range(i + 1):
            value = room.covariance[i, j]
            for k in range(size):
                value -= room.cross[i, k].conjugate() * room.cross[j, k] * share
            room.covariance[i, j] = value
            room.covariance[j, i] = value.conjugate()


@bare
def _outdated(room: Room, colours: Colours, channel: int, order: int, freedom: float) -> bool:
    """Whether a colour is clearly worse than the carry filter in `room.filters[0]`."""
    held = colours.carry_order[channel]
    if not held and not order:
        return False
    old = output_variance(room.covariance, colours.carry[channel, : held + 1])
    new = output_variance(room.covariance, room.filters[0, : order + 1])
    if freedom * math.log(old / new) > 3 * max(held, order) + 12 or not held:
        return True
    whitening = colours.whitening[channel, : colours.order[channel] + 1]
    change = output_variance(room.covariance, whitening) / colours.variance[channel]
    return bool(freedom > 1.3 * colours.evidence[channel] or not 0.5 < change < 2)


@stage
def make_white(colours: Colours, channel: int) -> None:
    colours.order[channel] = 0
    colours.depth[channel] = 0
    colours.carry_order[channel] = 0
    colours.quietest[channel] = 1
    colours.declined[channel] = 0
    colours.bridged[channel] = 0
    for i in range(1, colours.carry.shape[1]):
        colours.whitening[channel, i] = 0
        colours.carry[channel, i] = 0
    for tone in range(colours.ratios.shape[1]):
        colours.inverse_gains[channel, tone] = 1
        colours.ratios[channel, tone] = 1


@stage
def fit_all_columns(span: Span, room: Room) -> SpanFit:
    """Follows `multiply_columns`. It has no rows if the span has too few samples for a colour."""
    width = len(span.rows)
    weights = room.weights[: len(span.samples)]
    mark_rows(span.samples, 0, 0, weights)
    if count_rows(weights) - width < FEWEST:
        return SpanFit(width, 0.0, 0, 0, 0.0)
    for k in range(width):
        room.used[k] = k
    factor_columns(span, room, width)
    return fit_columns(span, room, width)


@stage
def highest_ratio(colours: Colours, channel: int) -> float:
    highest = 0.0
    for ratio in colours.ratios[channel]:
        highest = max(highest, ratio)
    return highest


@stage
def calls_for_colour(
    span: Span, room: Room, fit: SpanFit, target: Target, colours: Colours, channel: int
) -> bool:
    """Whether a fit of all columns shows that the channel needs another colour."""
    most = fit.depth
    freedom = fit.freedom
    held = max(colours.order[channel], colours.carry_order[channel])
    if freedom <= 0 or (most < held and not target.settled):
        return False
    loading = fit.floor + 1e-13 * room.covariance[0, 0].real
    carry = room.filters[0]
    order = fit_filter(room.covariance, most, loading, freedom, room.lower, carry)
    _project_lags(span, room, most)
    for i in range(most + 1):
        room.covariance[i, i] += loading
    if not order and not held:
        return _is_comb(_bridging(span, False), room, carry[:1], target)
    order = fit_filter(room.covariance, most, 0.0, freedom, room.lower, carry)
    measurable = len(span.samples) == shortest_measured(target.window, room)
    if most < held or measurable or _outdated(room, colours, channel, order, freedom):
        return True
    taps = colours.whitening[channel, : colours.order[channel] + 1]
    span = _bridging(span, _is_predictable(span, room, carry[: order + 1], target))
    plain = scatter(span, room, taps[:1], target)
    if len(taps) > 1 and CLEARLY * plain < scatter(span, room, taps, target):
        return True
    for tone, ratio in enumerate(colours.ratios[channel]):
        now = room.ratios[tone]
        comb_came_or_went = min(ratio, now) < _COMB * min(max(ratio, now), 1.0)
        risen = now > 2 * HIGH * max(ratio, 0.5)
        if ratio > HIGH * max(now, 1.0) or risen or comb_came_or_went:
            return True
    return False


@bare
def _is_predictable(span: Span, room: Room, carry: Array, target: Target) -> bool:
    limit = _PREDICTABLE * room.covariance[0, 0].real
    if output_variance(room.covariance, carry) < limit:
        return True
    return variance_of_copies(span.samples, target.window) < limit


@bare
def _bridging(span: Span, bridges: bool) -> Span:
    bridged = span.bridged[: len(span.bridged) * bridges]
    return Span(span.samples, span.rows, span.start, span.free, bridged)


@stage
def _is_comb(span: Span, room: Room, taps: Array, target: Target) -> bool:
    """Whether noise that looks white misses a tone, as harmonics do over whole cycles."""
    measure_ratios(span, room, taps, target)
    missed = False
    for ratio in room.ratios[: len(target.cycles)]:
        missed |= ratio < _COMB
    return missed


@bare
def _keep_ratios(room: Room, colours: Colours, channel: int) -> None:
    for tone in range(colours.ratios.shape[1]):
        colours.ratios[channel, tone] = room.ratios[tone]


@bare
def _steady_ratios(colours: Colours, channel: int, target: Target) -> None:
    """Raise high ratios that fall short of the autoregression's spectrum by no more than chance.

    Each is measured on a few batches only.
    """
    ratios = colours.ratios[channel]
    carry = colours.carry[channel, : colours.carry_order[channel] + 1]
    share = colours.innovation[channel] / colours.variance[channel]
    for tone, cycles in enumerate(target.cycles):
        gain = gain_at(carry, cycles * target.pace) * colours.inverse_gains[channel, tone]
        if ratios[tone] > 1:
            supported = min(share / (abs2(gain) + 1e-300), _SHORTFALL * ratios[tone])
            # Noise that gathers about the tone leaves a window few degrees of freedom to show it.
            student = min(1 + 6 * supported / target.window, _MOST_STUDENT)
            ratios[tone] = max(ratios[tone], supported * student)


@stage
def adopt_colour(
    span: Span, room: Room, fit: SpanFit, target: Target, colours: Colours, channel: int
) -> None:
    """Give a channel the colour of the covariance that `calls_for_colour` left in `room`."""
    most = fit.depth
    freedom = fit.freedom
    # A step in the span hides a comb for a while, so λ is slow to forget one.
    quietest = colours.quietest[channel]
    unfiltered = quietest < _COMB and not colours.order[channel]
    # A span that is too short to compare them on leaves the choice of least squares as it was.
    declined = colours.declined[channel] > 0
    make_white(colours, channel)
    order = fit_filter(room.covariance, most, 0.0, freedom, room.lower, room.filters[0])
    span = _bridging(span, _is_predictable(span, room, room.filters[0, : order + 1], target))
    if not order and (quietest < _COMB or _is_comb(span, room, room.filters[0, :1], target)):
        order = 1  # with a tap of 0, so that the ratios count
    colours.evidence[channel] = freedom
    colours.carry_order[channel] = order
    if not order:
        return
    carry = room.filters[0, : order + 1]
    for i in range(len(carry)):
        colours.carry[channel, i] = carry[i]
    innovation = max(output_variance(room.covariance, carry), 1e-300)
    whitening = colours.whitening[channel]
    order, loading = fit_whitening(room, fit, target, innovation, whitening)
    whitened = scatter(span, room, whitening[: order + 1], target) if order else 0.0
    _keep_ratios(room, colours, channel)
    plain = scatter(span, room, whitening[:1], target)
    if plain < math.inf:
        declined = plain < margin(order, target, unfiltered) * whitened
        quietest /= _COMB ** min(target.age, 1.0)
    colours.declined[channel] = declined
    if declined:
        # What can be predicted is no reason to shrink a tone.
        quietest = min(quietest, innovation / room.covariance[0, 0].real)
    if declined or not order:
        order = 0
        whitening[1:].fill(0)
        colours.bridged[channel] = len(span.bridged) > 0
        _keep_ratios(room, colours, channel)
    for ratio in colours.ratios[channel]:
        colours.quietest[channel] = min(colours.quietest[channel], ratio, quietest)
    taps = whitening[: order + 1]
    colours.order[channel] = order
    colours.depth[channel] = most if order else 0
    keep_covariance(room.covariance, most, loading, colours.covariance[channel])
    colours.variance[channel] = max(output_variance(room.covariance, taps), 1e-300)
    # Where most of what is left lies at a tone, it is no noise: that tone is not steady.
    unsteady = highest_ratio(colours, channel) > max(target.window / 16, HIGH)
    colours.misfit[channel] = colours.variance[channel] * (0.01 if unsteady else 3.0)
    colours.innovation[channel] = innovation
    colours.total[channel] = room.covariance[0, 0].real
    colours.pace[channel] = target.pace
    for tone, cycles in enumerate(target.cycles):
        gain = gain_at(taps, cycles * target.pace)
        colours.inverse_gains[channel, tone] = gain.conjugate() / (abs2(gain) + 1e-300)
    _steady_ratios(colours, channel, target)
