"""The rule auto, for one target: spare it if it is in the training, or else try the mirror."""

from functools import partial

import numpy as np

from streamreg.arrays.design import BeamDesign, Origin
from streamreg.arrays.loading import protection
from streamreg.arrays.loading.held_out import fair_hold_out
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.loading.separation import separating_weights
from streamreg.arrays.loading.symmetry import mirrored
from streamreg.arrays.settings import HALF_POWER, NEAR
from streamreg.arrays.solution import MvdrSolution, heaviest
from streamreg.core.status import Status
from streamreg.core.types import Array, Ints
from streamreg.linalg.spectrum import squared

# Shares of delay-and-sum's amplitude gain on a source.
_SPARED = 0.93
_ENOUGH = 0.88
_NULLED = 0.5

_CHANCE_GAIN = (
    1.5  # over the number of snapshots: the share of a source's power that chance removes
)
_MOST_SPARED = 3  # sources in one beam
_PLENTY = 5  # with so many snapshots for each degree of freedom, the mirror gains under 0.5 dB


def best_solution(
    plain: MvdrSolution, vector: Array, design: BeamDesign, opposite: Ints | None
) -> MvdrSolution:
    """`plain` is the solution for the one `vector`, and `opposite` the array's symmetry."""
    if not plain.sample.rank:
        return plain
    best = plain
    if opposite is not None and _short_of_snapshots(plain):
        best = _better_of_mirror(plain, vector, opposite)
    unspared = best
    unmirrored = plain
    for _ in range(_MOST_SPARED):
        signatures = _cancelled_target(plain.sample, unmirrored, best, design)
        if not signatures:
            break
        best = unmirrored = _sparing(unmirrored.sample, vector, signatures)
        best.unspared = unspared
        best.status = (plain.status & int(Status.RANK_DEFICIENT)) | int(Status.MISFIT)
    if design.origin is Origin.OWN_PAST or (design.mismatch and design.mismatch != "auto"):
        return _better_of_separated(plain, best, design)
    return best


def _better_of_separated(
    plain: MvdrSolution, best: MvdrSolution, design: BeamDesign
) -> MvdrSolution:
    """Its output is nearly all the target's, so `best` still gives its error bars."""
    sample = plain.sample
    unit = plain.units[0]

    def is_target(signature: Array) -> bool:
        return _is_target(signature, abs(np.vdot(unit, signature)) ** 2, True, design)

    if (weights := separating_weights(sample, unit, plain.aims.power[0], is_target)) is None:
        return best
    weights /= plain.lengths[0]
    power = squared(weights.conj() @ sample.basis @ sample.coordinates).mean()
    held_out = best.held_out[0].mean() * (best.sample.scale / sample.scale) ** 2
    if power < held_out * (1 + 1 / sample.count):
        best.weights = weights[None]
        best.status |= int(Status.MISFIT)
    return best


def _better_of_mirror(plain: MvdrSolution, vector: Array, opposite: Ints) -> MvdrSolution:
    sample = plain.sample
    doubled = sample.once(opposite.tobytes(), partial(mirrored, sample, opposite))
    both = MvdrSolution(doubled, vector[None], "auto")
    gamma = both.gammas[0]
    same = gamma * (doubled.scale / sample.scale) ** 2
    # Correlated snapshots tell less, and are often of sources that do not keep still.
    handicap = 1 + (sample.correlation_time - 1) / sample.count
    if handicap * _output_all_round(doubled, gamma) < _output_all_round(sample, same):
        both.status |= plain.status & int(Status.RANK_DEFICIENT)
        return both
    return plain


def _cancelled_target(
    whole: Sample, unmirrored: MvdrSolution, best: MvdrSolution, design: BeamDesign
) -> list[Array]:
    """Estimates of the signature of a source to spare, the sharpest first, if `best` weakens one.

    If it nulls something else in the main beam, its status says so. `whole` is the sample before
    any source was spared.
    """
    unit = best.units[0]
    reach = HALF_POWER if isinstance(design.mismatch, str) else max(design.mismatch, HALF_POWER)
    for suspect in protection.suspects(unmirrored.sample, unmirrored.aims, reach):
        signatures = [suspect.projection / np.linalg.norm(suspect.projection)]
        if _gain(best, signatures[0]) >= _SPARED:
            continue
        if unmirrored.sample is whole:
            source = protection.unmixed(suspect.span, suspect.projection, unit)
            signatures.insert(0, source)
        else:
            source = protection.restored(signatures[0], unmirrored.sample, whole)
        gain = _gain(best, signatures[0])
        share = abs(np.vdot(unit, source)) ** 2
        if gain < _SPARED and _is_target(source, share, suspect.lone, design):
            return signatures
        if gain < _NULLED and share >= protection.least_share(HALF_POWER):
            best.status |= int(Status.UNRESOLVED)
    return []


def _sparing(sample: Sample, vector: Array, signatures: list[Array]) -> MvdrSolution:
    """Weights that give a source delay-and-sum's gain, having no part along its mismatch."""
    # The blunter estimate goes first: its mismatch is clear of the jammers, so costs no nulls.
    for signature in reversed(signatures):
        aside = signature - vector * (np.vdot(vector, signature) / np.vdot(vector, vector))
        reduced = sample.without(aside[:, None] / np.linalg.norm(aside))
        solution = MvdrSolution(reduced, vector[None], "auto")
        if _gain(solution, signatures[0]) > _ENOUGH:
            break
    # Held-out power is then mostly the source's, and falls by chance where a jammer is let in.
    unadapted = MvdrSolution(reduced, vector[None], "auto", heaviest(reduced))
    chance = 1 + _CHANCE_GAIN * reduced.correlation_time / reduced.count
    gained = unadapted.held_out[0].mean() > chance * solution.held_out[0].mean()
    return solution if gained else unadapted


def _short_of_snapshots(plain: MvdrSolution) -> bool:
    sample = plain.sample
    independent = sample.count / sample.correlation_time
    # No weights use more degrees of freedom than there are dimensions.
    if sample.real or sample.count < 2 or independent >= _PLENTY * sample.dimensions:
        return False
    used = (sample.eigen / (sample.eigen + plain.gammas[0])).sum()
    return bool(independent < max(_PLENTY * used, sample.dimensions))


def _output_all_round(sample: Sample, gamma: float) -> float:
    """About the RMS held-out output over all steering vectors.

    It tells two covariances apart far more surely than one vector's output can, and choosing by it
    does not flatter that vector's error bars.
    """
    residuals = fair_hold_out(sample).residuals(gamma)
    gain = (gamma / (sample.eigen + gamma)).sum() + (sample.dimensions - sample.rank)
    return float(np.linalg.norm(residuals) * sample.scale / gain)


def _gain(solution: MvdrSolution, signature: Array) -> float:
    """On a source, beside delay-and-sum's."""
    passed = np.vdot(solution.weights[0], signature) * solution.lengths[0]
    return float(abs(passed) / abs(np.vdot(solution.units[0], signature)))


def _is_target(signature: Array, share: float, lone: bool, design: BeamDesign) -> bool:
    """`share` of the signature's power lies along the steering vector."""
    if not isinstance(design.mismatch, str):
        return bool(design.mismatch and share >= protection.least_share(design.mismatch))
    near = bool(share >= protection.least_share(NEAR))
    if design.origin is not Origin.OWN_PAST:
        return near and lone
    if near or share < protection.least_share(HALF_POWER):
        return near
    return design.in_beam is None or design.in_beam(signature)
