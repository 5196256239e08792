"""From training snapshots to weights, by any rule and for any number of targets."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamreg.arrays import screening
from streamreg.arrays.automatic import best_solution
from streamreg.arrays.design import BeamDesign, SingularError, independent
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.output import Row, blank_row, texture_fields
from streamreg.arrays.solution import HELD_OUT, MvdrSolution, choose
from streamreg.arrays.texture import Texture, Textures
from streamreg.arrays.training import Training
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints
from streamreg.linalg.spectrum import squared

_DEAD = 1e-6  # of the median sensor's power


class _Part(NamedTuple):
    """The weights of one target, or of several that share everything."""

    solution: MvdrSolution
    outlying: Array
    """Which of the screened snapshots it left out too."""
    texture: Texture | None = None
    terms: Floats | None = None
    """The texture's, for each screened snapshot."""


class Beams:
    """The weights of a design for one training set. Arrays lead with the design's `shape`.

    With `test`, "ml" and "bayes" count that snapshot in; all the rows of steering may be in it.
    """

    def __init__(self, design: BeamDesign, training: Training, test: Array | None = None) -> None:
        if training.svd is None:
            raise SingularError("training has no snapshot that is not missing")
        self._design = design
        self._status = training.status
        self._screened = screening.screen(design, training.snapshots, Sample(training.svd))
        self._sample = sample = self._screened.sample
        self._vectors = design.vectors
        self._test = test
        # A dead sensor looks free of noise, so it would get all the weight.
        dead = sample.silent_sensors(_DEAD if isinstance(design.rule, str) else 0.0)
        self.dead_sensors = dead.nonzero()[0]
        if len(self.dead_sensors):
            self._drop_sensors(dead)
        self._choice = None
        if design.rule not in HELD_OUT:
            self._choice = choose(design.rule, self._sample, self._vectors, self._test)
        self._textures = None
        if self._screened.heavy and self._sample.rank:
            weights = self._screened.weights
            self._textures = Textures(self._sample, weights[weights > 0])
        if design.automatic or design.rejects or design.joint:
            self._parts = [self._target(k) for k in range(len(self._vectors))]
        else:
            solution = MvdrSolution(self._sample, self._vectors, design.rule, self._choice)
            self._parts = [_Part(solution, np.zeros(sample.count, bool))]
        self.weights = self._joined([part.solution.weights for part in self._parts])
        if len(self.dead_sensors):
            self.weights[..., dead] = 0
        self.weights.flags.writeable = False

    def _drop_sensors(self, dead: Array) -> None:
        self._sample = self._sample.without(
            1.0 * (np.arange(len(dead))[:, None] == self.dead_sensors)
        )
        self._vectors = vectors = self._vectors * ~dead
        self._status |= Status.MISSING | Status.RANK_DEFICIENT
        self._test = None if self._test is None else self._test * ~dead
        if not vectors.any(axis=1).all() or (self._design.joint and not independent(vectors)):
            raise SingularError(
                f"steering needs the dead sensors {self.dead_sensors.tolist()} (counted from 0)"
            )

    def _target(self, k: int) -> _Part:
        """Leaves out the snapshots whose held-out output is far too large, like other targets."""
        sample = self._sample
        vector = self._vectors[k]
        if self._design.joint and len(self._vectors) > 1:
            # Unit gain on one target and nulls on the rest is the one-target problem in the space
            # that the rest leave.
            others = np.linalg.qr(np.delete(self._vectors, k, axis=0).T).Q
            vector = vector - others @ (vector @ others.conj())
            sample = sample.without(others)
        whole = part = self._attempt(k, sample, vector, np.zeros(sample.count, bool))
        if not self._design.rejects or sample.count < screening.FEWEST or not sample.rank:
            return whole
        for _ in range(screening.MOST_PASSES):
            suspects = part.outlying | self._outputs(part).suspects()
            if not np.count_nonzero(part.outlying) < np.count_nonzero(suspects) <= sample.count / 2:
                break
            part = self._attempt(k, sample, vector, suspects)
        if part is whole:
            return whole
        confirmed = self._outputs(part).confirmed(part.outlying)
        outlying = screening.passing(confirmed, self._design.origin)
        if (outlying == part.outlying).all():
            return part
        return self._attempt(k, sample, vector, outlying) if outlying.any() else whole

    def _attempt(self, k: int, sample: Sample, vector: Array, outlying: Array) -> _Part:
        """The weights without those snapshots."""
        design = self._design
        choice = self._choice
        if np.count_nonzero(outlying):
            sample = sample.only(~outlying)
            choice = choice and choose(design.rule, sample, vector[None], None)
        solution = MvdrSolution(sample, vector[None], design.rule, choice)
        if design.automatic:
            opposite = None if len(self.dead_sensors) else design.opposites[k]
            solution = best_solution(solution, vector, design, opposite)
        part = _Part(solution, outlying)
        if self._textures is None:
            return part
        targets = self._vectors if design.joint else self._vectors[k : k + 1]
        texture, terms = self._textures.fit(targets, ~outlying, self._outputs(part))
        return _Part(solution, outlying, texture, terms)

    def _outputs(self, part: _Part) -> screening.HeldOutPowers:
        """Of one target, over `sample.scale²`, or over their own variance where that is fitted."""
        sample = self._sample
        solution = part.solution
        (powers,), (freedom,) = solution.held_out
        powers = powers * (solution.sample.scale / sample.scale) ** 2
        if solution.sample.count < sample.count:
            held_out = powers
            powers = squared(solution.weights[0].conj() @ sample.basis @ sample.coordinates)
            powers[~part.outlying] = held_out
        if part.texture and part.terms is not None:
            variance, freedoms = part.texture.variance(part.terms)
            return screening.HeldOutPowers(powers / variance, np.median(freedoms), sample.real)
        return screening.HeldOutPowers(powers, freedom, sample.real)

    def _joined(self, parts: list[Array]) -> Array:
        whole = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return whole.reshape(self._design.shape + whole.shape[1:])

    def _for_each_target(self, values: list[Array]) -> Array:
        """From one value for each part."""
        counts = [len(part.solution.lengths) for part in self._parts]
        return self._joined([np.repeat(values, counts, axis=0)])

    @property
    def loading(self) -> Floats:
        return self._joined([part.solution.loading() for part in self._parts])

    @property
    def status(self) -> Ints:
        shared = int(self._status) | _flag(self._screened.outlying)
        flags = [part.solution.status | (shared | _flag(part.outlying)) for part in self._parts]
        return self._joined(flags)

    @property
    def spectrum(self) -> Floats:
        """Capon's `1 / (a^H Q̂⁻¹ a)`, less the loading's own share `λ / ‖a‖²`."""
        return self._joined([part.solution.spectrum() for part in self._parts])

    def spectrum_along(self, vectors: Array) -> Floats:
        """The same for other rows of steering, at the loading of the first."""
        live = vectors.copy()
        live[:, self.dead_sensors] = 0
        return self._parts[0].solution.spectrum_along(live)

    @property
    def outlying(self) -> Array:
        """Which snapshots were left out as outliers, for any target."""
        found: Array = self._screened.outlying.copy()
        for part in self._parts:
            if np.count_nonzero(part.outlying):
                found[self._screened.weights > 0] |= part.outlying
        return found

    @property
    def snapshot_weights(self) -> Floats:
        """For each target, the weight of each snapshot in the covariance."""
        shared = self._screened.weights
        weights = np.tile(shared, (len(self._parts), 1))
        weights[:, shared > 0] *= [~part.outlying for part in self._parts]
        return self._for_each_target(list(weights / np.count_nonzero(weights, axis=1)[:, None]))

    @property
    def mirrored(self) -> Array:
        """For each target, whether the covariance is averaged with its mirror image."""
        return self._for_each_target([np.array(p.solution.sample.mirrored) for p in self._parts])

    @cached_property
    def row(self) -> Row:
        solutions = [part.solution for part in self._parts]
        row = {
            "weights": self.weights,
            "status": self.status,
            "loading": self.loading,
            "noise_variance": self._joined([each.noise_variance() for each in solutions]),
            "freedom": self._joined([each.held_out[1] for each in solutions]),
            "parts": np.full(self._design.shape, 1.0 if self._sample.real else 2.0),
        }
        if self._textures:
            textures = [part.texture for part in self._parts if part.texture]
            row |= texture_fields(self._textures.strong, textures)
        return row


def _flag(outlying: Array) -> int:
    return int(Status.OUTLIER) if np.count_nonzero(outlying) else 0


def row_of(design: BeamDesign, training: Training) -> Row:
    """`Beams.row`, or `no_weights` where there are none."""
    try:
        return Beams(design, training).row
    except SingularError:
        return no_weights(design, training.status)


def no_weights(design: BeamDesign, status: int) -> Row:
    """NaN, with the reason in `status`: snapshots that give no weights lack rank."""
    if not status & Status.EMPTY:
        status |= Status.RANK_DEFICIENT
    return blank_row(design.steering.shape, design.steering.dtype, status)
