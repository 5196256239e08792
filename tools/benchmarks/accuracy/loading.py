"""The beamformer's loading beside the best one in hindsight, and its error bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from scipy.signal import hilbert, lfilter

from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from streamreg import beamform, steering
from streamreg.arrays.beams import Beams
from streamreg.arrays.design import BeamDesign, SingularError
from streamreg.arrays.settings import BeamformerSettings
from streamreg.arrays.training import Training
from streamreg.core.types import Array
from streamreg.linalg.svd import Svd
from streamreg.simulate import ColouredNoise, LineInterference, StapClutter

TRIALS = 500
_BARE_LINE = {"sensors": 32, "frequencies": [], "powers_db": [], "target_frequency": 0.05}
SCENES: dict[str, tuple[Callable[..., ColouredNoise], dict[str, object], list[int]]] = {
    "8 × 8 STAP": (StapClutter, {}, [16, 24, 32, 64, 128, 256]),
    "STAP with a jammer": (
        StapClutter,
        {"target_doppler": 0.15, "jammer_db": 30},
        [24, 32, 64, 128, 256],
    ),
    "STAP with a slow target": (StapClutter, {"target_doppler": 0.02}, [32, 64, 128]),
    "16 sensors and 3 interferers": (LineInterference, {}, [4, 8, 16, 32, 64]),
    "32 sensors in correlated noise": (
        LineInterference,
        {**_BARE_LINE, "correlation": 0.9},
        [8, 16, 32, 64, 128],
    ),
    "32 sensors in white noise": (LineInterference, _BARE_LINE, [8, 16, 32, 64, 128]),
}
"""Each scene's class and settings, and the numbers of training snapshots to try."""
GEOPHONE_COUNTS = (24, 48, 96, 192)
GEOPHONE_TARGETS = steering.phase_ramp(24, np.arange(-10, 10) / 20)
_LOADINGS = 10 ** np.arange(-9, 5, 0.1)  # of the sensors' mean power

Trial = tuple[Array, Callable[[Array], Array]]
"""Training snapshots, and the loss in dB of weights, which have their sensors last."""


def scene_named(name: str, seed: int) -> ColouredNoise:
    kind, settings, _ = SCENES[name]
    return kind(**settings, seed=seed)


def training_sets(scene: ColouredNoise, count: int, trials: int, lag_1: float = 0.0) -> Array:
    """As (trials, count, sensors). Neighbouring snapshots have a correlation of `lag_1`."""
    series = scene.samples(0, 100 + count * trials)
    if lag_1:
        series = lfilter([(1 - lag_1**2) ** 0.5], [1, -lag_1], series, axis=0)
    return series[100:].reshape(trials, count, -1)


def simulated_trials(scene: ColouredNoise, sets: Array) -> Iterator[Trial]:
    least = 1 / np.vdot(scene.steering, np.linalg.solve(scene.covariance, scene.steering)).real
    for snapshots in sets:
        yield snapshots, _loss_in(scene.covariance / least)


def geophone_trials(count: int, trials: int) -> Iterator[Trial]:
    """Windows all along the noise before a shot, each scored on up to 200 later snapshots."""
    shot = np.load(DATA / "geophone_array" / "wghs_shot11.npy")
    noise = hilbert(shot[:500].astype(float), axis=0)
    for start in np.unique(np.linspace(0, len(noise) - count - 100, trials).astype(int)):
        later = noise[start + count :][:200]
        yield noise[start : start + count], _loss_in(later.T @ later.conj() / len(later))


def _loss_in(covariance: Array) -> Callable[[Array], Array]:
    return lambda weights: 10 * np.log10(np.vecdot(weights, weights @ covariance.T).real)


def _fixed_weights(svd: Svd, targets: Array, loadings: Array) -> Array:
    """As (targets, loadings, sensors)."""
    inside, power = (targets @ svd.U.conj())[:, None], svd.S**2 / svd.Vh.shape[1]
    directions = (inside * (loadings[:, None] / (power + loadings[:, None]))) @ svd.U.T
    if len(power) < targets.shape[1]:
        directions += targets[:, None] - inside @ svd.U.T
    return directions / np.vecdot(targets[:, None], directions)[..., None]


def mean_losses(
    trials: Iterable[Trial], targets: Array, rules: Sequence[str | float] = ("auto",)
) -> dict[str | float, Array]:
    """In dB for each row of `targets`: each rule's, and as "best" the least of any one loading."""
    designs = {rule: BeamDesign(BeamformerSettings(targets, loading=rule)) for rule in rules}
    losses: dict[str | float, list[Array]] = {rule: [] for rule in rules}
    fixed, power = [], 0.0
    for snapshots, loss in trials:
        svd = Svd(*np.linalg.svd(snapshots.T, full_matrices=False))
        power = power or np.mean(np.abs(snapshots) ** 2)
        fixed.append(loss(_fixed_weights(svd, targets, power * _LOADINGS)))
        for rule, design in designs.items():
            with suppress(SingularError):
                losses[rule].append(loss(Beams(design, Training(snapshots, svd)).weights))
    means = {rule: np.mean(found or [[np.nan]], axis=0) for rule, found in losses.items()}
    return {"best": np.mean(fixed, axis=0).min(axis=1), **means}


def excess(trials: Iterable[Trial], targets: Array) -> Array:
    """What `auto` loses beyond the best single loading, in dB for each row of `targets`."""
    losses = mean_losses(trials, np.atleast_2d(targets))
    return losses["auto"] - losses["best"]


def coverage(scene: ColouredNoise, sets: Array, false_alarm: float = 1e-3) -> tuple[float, float]:
    """How often the 95% intervals hold the amplitude, and how often noise alone is detected."""
    rates = []
    for snapshots in sets:
        fit = beamform(scene.steering, scene.steering, snapshots, false_alarm=false_alarm)
        # The output is Gaussian and of known power, so the rates need no test snapshots.
        power = np.vdot(fit.weights, scene.covariance @ fit.weights).real
        radii = np.array([np.sqrt(np.log(20)) * fit.amplitude_std, fit.threshold])
        rates.append(np.exp(-(radii**2) / power))
    outside, alarms = np.mean(rates, axis=0)
    return 1 - outside, alarms


_WITHIN = "at most 1 dB above the best single loading"


def simulated(seed: int) -> Iterator[Row]:
    for name, (_, _, counts) in SCENES.items():
        scene = scene_named(name, seed)
        trials = (simulated_trials(scene, training_sets(scene, m, TRIALS)) for m in counts)
        worst = max(excess(each, scene.steering)[0] for each in trials)
        title = f"`Beamformer`: {name}, {counts[0]} to {counts[-1]} snapshots"
        yield finding(title, f"{worst:.2f} dB at worst", _WITHIN, worst <= 1)


def geophones(seed: int) -> Iterator[Row]:
    title = "`Beamformer`: real noise on 24 geophones, 24 to 192 snapshots"
    if not DATA.is_dir():
        yield unmeasured(title)
        return
    trials = (geophone_trials(count, TRIALS) for count in GEOPHONE_COUNTS)
    found = np.array([excess(each, GEOPHONE_TARGETS) for each in trials])
    worst = found.mean(axis=1).max()
    yield finding(
        f"{title}, mean of 20 directions", f"{worst:.2f} dB at worst", _WITHIN, worst <= 1
    )
    singly = f"{found.max():.2f} dB at worst; {(found <= 1).sum()} of {found.size} within 1 dB"
    yield finding("The same, each direction by itself", singly, _WITHIN, found.max() <= 1)


def intervals(seed: int) -> Iterator[Row]:
    for name, lag_1, (low, high) in [
        ("32 sensors in white noise", 0, (93, 97)),
        ("8 × 8 STAP", 0, (92, 98)),
        ("16 sensors and 3 interferers", 0.9, (90, 98)),
    ]:
        scene = scene_named(name, seed)
        found = [
            100 * coverage(scene, training_sets(scene, m, TRIALS, lag_1))[0] for m in (32, 128)
        ]
        colour = f", AR(1) of {lag_1} in time" if lag_1 else ""
        yield finding(
            f"`Beamformer`'s 95% intervals: {name}{colour}, 32 and 128 snapshots",
            "cover {:.1f}% and {:.1f}%".format(*found),
            f"{low} to {high}%",
            low <= min(found) and max(found) <= high,
        )


CASES: Cases = {"loading": simulated, "loading-geophones": geophones, "beam-intervals": intervals}
