"""Amplitudes in coloured noise, in one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import output
from streamreg.arrays.beams import Beams
from streamreg.arrays.design import BeamDesign, SingularError
from streamreg.arrays.reference_prior import sample_amplitudes
from streamreg.arrays.settings import RULES, BeamformerSettings
from streamreg.arrays.snapshots import sensor_block
from streamreg.arrays.training import Training
from streamreg.core import checks, frames
from streamreg.core.types import Array


@dataclass(frozen=True, eq=False)
class BeamFit:
    """Arrays have an axis for the test snapshots, unless one was given as a vector, and then the
    leading axes of `steering`. From `weights` on, they have the first only if they depend on it.
    """

    amplitudes: Array
    amplitude_std: Array
    status: Array
    missing: int
    """How many training snapshots were left out for a missing value."""
    noise_variance: Array | None = None
    """The noise power at the output, measured on held-out training snapshots."""
    threshold: Array | None = None
    detected: Array | None = None
    r_hat: Array | None = None
    """The reference prior's split R̂. Above 1.05 the chains disagree: ask for more `draws`."""
    weights: Array | None = None
    loading: Array | None = None
    spectrum: Array | None = None
    """Capon's estimate of the training snapshots' power along each steering vector."""
    rejected: int = 0
    """How many training snapshots were left out as outliers."""
    snapshot_weights: Array | None = None
    mirrored: Array | None = None
    """These two are as for `Beamformer`."""


def beamform(
    Y: ArrayLike,
    steering: ArrayLike,
    training: ArrayLike,
    loading: float | str = "auto",
    *,
    joint: bool = False,
    mismatch: float | str = "auto",
    outliers: str | None = None,
    false_alarm: float | None = None,
    use_test: bool = False,
    draws: int = 400,
    seed: int = 0,
) -> BeamFit:
    """The amplitudes in the snapshots `Y`, given `training` snapshots of the noise.

    The arguments are those of `Beamformer`, with two more ways to use a test snapshot as evidence:
    `use_test` lets "ml" or "bayes" choose a loading for each one, and `loading="reference"` gives
    the posterior mean under the reference prior, from chains of `draws` steps that follow `seed`.

    >>> noise = np.random.default_rng(0).normal(size=(20, 4))
    >>> round(float(beamform([3, 3, 3, 3], np.ones(4), noise).amplitudes), 6)
    3.0
    """
    rule = checks.number_or_rule("loading", loading, (*RULES, "reference"))
    chosen = 0 if rule == "reference" else rule
    design = BeamDesign(
        BeamformerSettings(
            steering, loading=chosen, joint=joint, mismatch=mismatch, outliers=outliers
        )
    )
    rate = output.false_alarm_rate(false_alarm)
    sensors = frames.labels(steering) or frames.column_names(training)
    block = sensor_block("Y", Y, design.sensors, sensors)
    noise = sensor_block("training", training, design.sensors, sensors)
    if use_test and rule not in ("ml", "bayes"):
        raise ValueError(f'use_test applies to "ml" and "bayes", not to {rule!r}')
    if use_test or rule == "reference":
        if design.rejects:
            raise ValueError("outliers are always kept where the test snapshots count as evidence")
        _check_for_testing(design, block, noise)
    usable = Training.of(noise)
    if usable.svd is None:
        raise SingularError("training has no snapshot that is not missing")
    fixed: dict[str, Any] = {}
    if rule == "reference":
        if rate:
            raise ValueError("false_alarm needs weights, which the reference prior does not give")
        fields = sample_amplitudes(usable.svd, design, block, draws, seed)
        fields["status"] |= usable.status
    elif use_test:
        fields = output.stacked([_own_weights(design, usable, y, rate) for y in block])
    else:
        beams = Beams(design, usable)
        fields = output.apply(beams.row, block, rate)
        del fields["loading"]
        fixed = {name: array[()] for name, array in _described(beams).items()}
        fixed["rejected"] = np.count_nonzero(beams.outlying)
        fixed["snapshot_weights"] = beams.snapshot_weights
        fixed["mirrored"] = beams.mirrored[()]
    if np.ndim(Y) == 1 and len(block):
        fields = {name: array[0] for name, array in fields.items()}
    fixed |= fields
    return BeamFit(missing=len(noise) - len(usable.snapshots), **fixed)


def _check_for_testing(design: BeamDesign, block: Array, noise: Array) -> None:
    if not len(block):
        raise ValueError("Y has no snapshot")
    if len(design.vectors) > 1 and not design.joint:
        raise ValueError("to use the test snapshots with several steering vectors, set joint=True")
    if noise.dtype.kind != "c" and np.result_type(block, design.steering).kind == "c":
        raise ValueError("training is real, so Y and steering must be real to count as evidence")


def _described(beams: Beams) -> dict[str, Array]:
    return {"weights": beams.weights, "loading": beams.loading, "spectrum": beams.spectrum}


def _own_weights(
    design: BeamDesign, usable: Training, snapshot: Array, rate: float | None
) -> dict[str, Array]:
    beams = Beams(design, usable, snapshot if checks.present(snapshot).all() else None)
    described = {name: array[None] for name, array in _described(beams).items()}
    return output.apply(beams.row, snapshot[None], rate) | described
