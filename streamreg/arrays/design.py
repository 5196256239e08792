"""From the SVD of training snapshots to weights, by any rule and for any number of targets."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamreg.arrays.loading import evidence, held_out
from streamreg.arrays.loading.protection import protect
from streamreg.arrays.loading.sample import Sample
from streamreg.arrays.loading.shrinkage import shrinkage
from streamreg.arrays.output import Row, blank_row
from streamreg.arrays.settings import BeamformerSettings
from streamreg.arrays.training import Training
from streamreg.core.columns import Layout, numbered
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints

MISMATCH = 0.1
"""What `mismatch="auto"` allows a lone source."""
_HELD_OUT = ("auto", "loo", "kfold")
_DEAD = 1e-6  # of the median sensor's power
_SEPARABLE = 1e-8  # of a steering vector's length


class SingularError(ValueError):
    """These training snapshots give no weights."""


class _Choice(NamedTuple):
    """A γ that does not depend on the steering vector, or several with their probabilities."""

    gammas: Floats
    probabilities: Floats
    status: int


class Design:
    """What weights follow from, besides their training."""

    def __init__(self, settings: BeamformerSettings) -> None:
        self.steering = np.asarray(settings.steering)
        if not self.steering.ndim or not self.steering.size or not self.steering.any(axis=-1).all():
            raise ValueError(
                "steering must be a vector with one entry for each sensor, not all zero, "
                "or an array of such rows"
            )
        self.joint = settings.joint
        self.rule: float | str = settings.settings()["loading"]
        self.mismatch = settings.mismatch
        self.shape = self.steering.shape[:-1]
        self.sensors = self.steering.shape[-1]
        self.vectors = self.steering.reshape(-1, self.sensors)
        self.directions = _directions(self.vectors)
        if self.joint and not _independent(self.vectors):
            raise ValueError("steering must have independent rows to estimate the targets jointly")

    def check_window(self, window: int) -> None:
        if self.rule == 0 and window < self.sensors:
            raise ValueError(
                f"loading 0 needs a window of {self.sensors} snapshots or more, not {window}"
            )

    def layout(self, sample_rate: float) -> Layout:
        """Several targets are the channels of the results."""
        return Layout(sample_rate, numbered(len(self.vectors)) if self.shape else ())

    def row(self, training: Training) -> Row:
        """`Beams.row`, or `blank` where there are no weights."""
        try:
            return Beams(self, training).row
        except SingularError:
            return self.blank(training.status)

    def blank(self, status: int) -> Row:
        """NaN, with the reason in `status`: snapshots that give no weights lack rank."""
        if not status & Status.EMPTY:
            status |= Status.RANK_DEFICIENT
        return blank_row(self.steering.shape, self.steering.dtype, status)


def _directions(vectors: Array) -> tuple[Array, Floats]:
    """Rows of unit length, and the lengths."""
    lengths = np.linalg.norm(vectors, axis=1)
    return vectors / lengths[:, None], lengths


def _independent(vectors: Array) -> bool:
    return bool(np.linalg.matrix_rank(_directions(vectors)[0], _SEPARABLE) == len(vectors))


class Beams:
    """The weights of a design for one training set. Arrays lead with the design's `shape`.

    With `test`, "ml" and "bayes" count that snapshot in; all the rows of steering may be in it.
    """

    def __init__(self, design: Design, training: Training, test: Array | None = None) -> None:
        _, svd, status = training
        if svd is None:
            raise SingularError("training has no snapshot that is not missing")
        sample = Sample(svd)
        vectors = design.vectors
        self._shape = design.shape
        self._real = sample.real
        # A dead sensor looks free of noise, so it would get all the weight.
        dead = sample.silent_sensors(_DEAD if isinstance(design.rule, str) else 0.0)
        self.dead_sensors = dead.nonzero()[0]
        if len(self.dead_sensors):
            sample = sample.without(1.0 * (np.arange(len(dead))[:, None] == self.dead_sensors))
            vectors = vectors * ~dead
            status = status | Status.MISSING | Status.RANK_DEFICIENT
            test = None if test is None else test * ~dead
            if not vectors.any(axis=1).all() or (design.joint and not _independent(vectors)):
                raise SingularError(
                    f"steering needs the dead sensors {self.dead_sensors.tolist()} (counted from 0)"
                )
        shared = None if design.rule in _HELD_OUT else _choose(design.rule, sample, vectors, test)
        problems = [(sample, _directions(vectors) if len(self.dead_sensors) else design.directions)]
        if design.joint and len(vectors) > 1:
            # Unit gain on one target and nulls on the rest is the one-target problem in the space
            # that the rest leave.
            problems = []
            for k, vector in enumerate(vectors):
                others = np.linalg.qr(np.delete(vectors, k, axis=0).T).Q
                alone = vector - others @ (vector @ others.conj())
                problems.append((sample.without(others), _directions(alone[None])))
        self._groups = [_Group(design, *problem, shared, sample.scale) for problem in problems]
        self._status = status
        self.weights = self._joined([group.weights for group in self._groups])
        if len(self.dead_sensors):
            self.weights[..., dead] = 0
        self.weights.flags.writeable = False

    def _joined(self, parts: list[Array]) -> Array:
        whole = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return whole.reshape(self._shape + whole.shape[1:])

    @property
    def loading(self) -> Floats:
        return self._joined([group.loading() for group in self._groups])

    @property
    def status(self) -> Ints:
        return self._joined([group.status | int(self._status) for group in self._groups])

    @property
    def spectrum(self) -> Floats:
        """Capon's `1 / (a^H Q̂⁻¹ a)`, less the loading's own share `λ / ‖a‖²`."""
        return self._joined([group.spectrum() for group in self._groups])

    def spectrum_along(self, vectors: Array) -> Floats:
        """The same for other rows of steering, at the loading of the first."""
        live = vectors.copy()
        live[:, self.dead_sensors] = 0
        return self._groups[0].spectrum_along(live)

    @cached_property
    def row(self) -> dict[str, Array]:
        """All that is needed to apply the weights and to judge their output."""
        powers, freedoms = zip(*(group.spread() for group in self._groups), strict=True)
        return {
            "weights": self.weights,
            "status": self.status,
            "loading": self.loading,
            "noise_variance": self._joined(list(powers)),
            "freedom": self._joined(list(freedoms)),
            "parts": np.full(self._shape, 1.0 if self._real else 2.0),
        }


def _choose(rule: float | str, sample: Sample, vectors: Array, test: Array | None) -> _Choice:
    if not isinstance(rule, str):
        gamma = sample.gamma(rule)
        status = 0
    elif not sample.rank:
        gamma = float(sample.count)
        status = Status.NO_SOLUTION
    elif rule in ("ledoit_wolf", "oas"):
        gamma, status = shrinkage(sample, rule)
    else:
        if test is None:
            data = evidence.evidence_of(sample)
        else:
            data = evidence.with_test(sample, np.linalg.qr(vectors.T).Q, test)
        gamma, status = evidence.most_likely(data)
        if rule == "bayes":
            return _Choice(*evidence.posterior(data, gamma), status)
    return _Choice(np.array([gamma]), np.ones(1), int(status))


class _Group:
    """Steering vectors that share one sample. A `choice` gives γ in units of `scale²`."""

    def __init__(
        self,
        design: Design,
        sample: Sample,
        directions: tuple[Array, Floats],
        choice: _Choice | None,
        scale: float,
    ) -> None:
        vectors, self._lengths = directions
        self._sample = sample
        self._aims = (aims := sample.split(vectors))
        self.status: Ints
        if choice is None:
            self._gammas, self.status = self._by_held_out_power(design)
            weights, self._capon = sample.solve(aims, self._gammas[:, None])
        else:
            gammas = choice.gammas * (scale / sample.scale) ** 2
            if not gammas[0] and sample.rank < sample.dimensions:
                raise SingularError(
                    f"loading 0 needs a covariance of full rank, but {sample.count} snapshots span "
                    f"{sample.rank} of {sample.dimensions} dimensions; give more snapshots, or use "
                    'loading="auto"'
                )
            each = gammas + np.zeros((len(vectors), 1))
            weights, self._capon = sample.solve(aims, each, choice.probabilities)
            self._gammas = np.full(len(vectors), np.prod(gammas**choice.probabilities))
            self.status = np.full(len(vectors), choice.status)
        self.weights = weights / self._lengths[:, None]
        self._rule = design.rule
        if sample.rank < sample.dimensions:
            self.status |= int(Status.RANK_DEFICIENT)

    @cached_property
    def _fair(self) -> held_out.HeldOut:
        return held_out.fair_hold_out(self._sample)

    def _by_held_out_power(self, design: Design) -> tuple[Floats, Ints]:
        sample = self._sample
        aims = self._aims
        count = len(self._lengths)
        if not sample.rank:
            return np.full(count, float(sample.count)), np.full(count, int(Status.NO_SOLUTION))
        if design.rule == "loo":
            return held_out.least_power(held_out.LeaveOneOut(sample), aims)
        if design.rule == "kfold":
            return held_out.least_power(held_out.LeaveBlocksOut(sample, 0), aims)
        judge = held_out.thrifty_hold_out(sample) or self._fair
        caution = sample.correlation_time / sample.count
        gammas, status = held_out.least_power(judge, aims, caution)
        spared = (MISMATCH, True) if isinstance(design.mismatch, str) else (design.mismatch, False)
        for k in range(count if design.mismatch else 0):
            safe = protect(sample.eigen, aims.power[k], aims.rest[k], *spared, gammas[k])
            if safe > gammas[k]:
                gammas[k] = safe
                status[k] = Status.MISFIT
        return gammas, status

    def loading(self) -> Floats:
        if isinstance(self._rule, str):
            return self._sample.loading(self._gammas)
        return np.full(len(self._gammas), self._rule)

    def spectrum(self) -> Floats:
        return self._sample.loading(self._capon) / self._lengths**2

    def spectrum_along(self, vectors: Array) -> Floats:
        sample = self._sample
        gammas = np.full((len(vectors), 1), self._gammas[0])
        return sample.loading(sample.solve(sample.split(vectors), gammas)[1])

    def spread(self) -> tuple[Floats, Floats]:
        """The power of the output's noise, and how many independent snapshots that rests on."""
        sample = self._sample
        aims = self._aims
        if not sample.rank:
            return np.full(len(aims.rest), np.nan), np.full(len(aims.rest), np.nan)
        measured = [self._fair.measure(aims, k, gamma) for k, gamma in enumerate(self._gammas)]
        power, time = np.array(measured).T
        # One short series understates its correlation. And where all of a window's snapshots are
        # somewhat alike, they understate the power, as a sample does about its own mean.
        time = np.maximum(time, sample.correlation_time)
        power *= sample.count / (sample.count + 1 - time)
        freedom = sample.freedom(self._gammas)
        with np.errstate(over="ignore"):
            return power * (sample.scale / self._lengths) ** 2, np.maximum(freedom / time, 1)
