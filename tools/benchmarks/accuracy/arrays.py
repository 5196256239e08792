"""The beamformer's defaults on few snapshots, spoilt training, its own past and heavy tails."""

from collections.abc import Iterator

import numpy as np

from battery import arrays, scenes
from battery.arrays import gaussian
from benchmarks import Cases, Row, verdict
from benchmarks.accuracy import finding
from streamreg import Beamformer, beamform, steering
from streamreg.core.types import Array
from streamreg.simulate import ColouredNoise, StapClutter

_UNSEEN = 7000  # added to the seed: the estimators were developed on smaller ones
RADAR = StapClutter()
_CLUTTER = RADAR.covariance - np.eye(64)
SPOILERS = ("a glitch", "a second target", "five more targets", "five impulses")


def stap_loss(seed: int, count: int, trials: int, gain_error: float = 0.0) -> tuple[float, float]:
    """The mean SINR loss in dB of the default, and of the best single loading."""
    rng = np.random.default_rng(seed)
    loadings = 10 ** np.arange(-1, 3, 0.25)[:, None]
    losses = []
    for trial in range(trials):
        gains = 1 + gain_error * rng.normal(size=64)
        covariance = gains[:, None] * _CLUTTER * gains + np.eye(64)
        radar = ColouredNoise(covariance, gains * RADAR.steering, seed=seed * trials + trial)
        Z = radar.samples(0, count)
        values, vectors = np.linalg.eigh(Z.T @ Z.conj() / count)
        fixed = (RADAR.steering @ vectors.conj() / (values + loadings)) @ vectors.T
        weights = np.vstack([beamform(Z[0], RADAR.steering, Z).weights, fixed])
        losses.append(-10 * np.log10(radar.sinr_loss(weights)))
    means = np.mean(losses, axis=0)
    return means[0], means[1:].min()


def spoilt(rng: np.random.Generator, Z: Array, spoiler: str) -> Array:
    rows = rng.choice(len(Z), 5 if spoiler.startswith("five") else 1, replace=False)
    Z = Z.copy()
    if spoiler == "a glitch":
        Z[rows, rng.integers(64)] = 10 * np.sqrt(np.mean(np.abs(Z) ** 2))
    elif spoiler == "five impulses":
        Z[rows] += 30 * gaussian(rng, 5, 64)
    else:
        Z[rows] += 10 ** rng.uniform(0, 2, (len(rows), 1)) * RADAR.steering
    return Z


def detection_rate(seed: int, spoiler: str, trials: int) -> float:
    """Of a 0 dB target, at a false-alarm rate of 1e-4, from 128 spoilt snapshots."""
    rng = np.random.default_rng(seed)
    sets = StapClutter(seed=seed).samples(0, 228 * trials).reshape(trials, 228, 64)
    aim = RADAR.steering
    fits = (
        beamform(Z[128:] + aim, aim, spoilt(rng, Z[:128], spoiler), false_alarm=1e-4) for Z in sets
    )
    return float(np.mean([fit.detected for fit in fits]))


def own_past_gains(rng: np.random.Generator, sensors: int, like: int) -> tuple[float, float]:
    """In dB: on a source in the half-power beam over delay-and-sum's, and on a 20 dB louder jammer.

    `like` more sources are as strong as the first.
    """
    offset = np.degrees(np.arcsin(rng.uniform(-0.87, 0.87) / sensors))
    angles = [offset, -28, *[17, -17, 32, -45, 50, 75, -70][:like]]
    waves = steering.line(sensors, angles)
    sizes = 10 ** rng.uniform(0, 1.5) * np.array([1, 10] + [1] * like)
    aim = steering.line(sensors, 0)
    beam = Beamformer(aim, hop=128)
    beam.update(gaussian(rng, 128, len(sizes)) * sizes @ waves + gaussian(rng, 128, sensors))
    target, jammer = 20 * np.log10(np.abs(beam.estimate(waves[:2])))
    return target - 20 * np.log10(abs(np.vdot(aim, waves[0])) / sensors), jammer


def false_alarms(seed: int, shape: float, steady_noise: bool, rate: float, trials: int) -> float:
    """In K-distributed clutter, over the rate that was asked for."""
    rng = np.random.default_rng(seed)
    values, vectors = np.linalg.eigh(_CLUTTER)
    patches = (vectors * np.sqrt(values.clip(0))).T[values > 1e-3]
    found = []
    for _ in range(trials):
        texture = rng.gamma(shape, 1 / shape, (2128, 1)) ** 0.5
        thermal = (1 if steady_noise else texture) * gaussian(rng, 2128, 64)
        Z = texture * gaussian(rng, 2128, len(patches)) @ patches + thermal
        found.append(beamform(Z[128:], RADAR.steering, Z[:128], false_alarm=rate).detected)
    return float(np.mean(found)) / rate


def few_snapshots(seed: int) -> Iterator[Row]:
    for count, most in (12, 4.5), (16, 3), (32, 1.3):
        title = f"`Beamformer`: SINR loss on 8 × 8 STAP from {count} snapshots"
        loss, _ = stap_loss(_UNSEEN + seed, count, 300)
        yield finding(title, f"{loss:.2f} dB", f"at most {most} dB", loss <= most)
        loss, best = stap_loss(_UNSEEN + seed, count, 150, gain_error=0.1)
        target = f"at most 0.3 dB above the best single loading's {best:.2f} dB"
        yield finding("The same with 10% gain errors", f"{loss:.2f} dB", target, loss <= best + 0.3)


def real_training(seed: int) -> Iterator[Row]:
    seed += _UNSEEN
    for spoiler in SPOILERS:
        rate = detection_rate(seed, spoiler, 100)
        title = f"`Beamformer`: a 0 dB target in STAP, with {spoiler} in the training"
        yield finding(title, f"{rate:.1%} detected", "95%", rate >= 0.95)
    rng = np.random.default_rng(seed)
    for sensors, like in (32, 0), (16, 7):
        target, jammer = np.array([own_past_gains(rng, sensors, like) for _ in range(200)]).T
        yield finding(
            f"`Beamformer.update`: a source in the half-power beam of {sensors} sensors, "
            f"with a jammer and {like} like sources",
            f"{np.abs(target).max():.2f} dB at worst; the jammer's gain is {jammer.mean():.0f} dB",
            "within 1.5 dB of delay-and-sum",
            np.abs(target).max() <= 1.5,
        )
    for steady, kind in (False, "and noise"), (True, "in Gaussian noise"):
        ratios = [false_alarms(seed, shape, steady, 1e-4, 250) for shape in (0.1, 0.5, 2)]
        yield finding(
            f"`Beamformer`: false alarms at 1e-4 in K clutter {kind}, of shape 0.1, 0.5 and 2",
            ", ".join(f"{ratio:.2f}×" for ratio in ratios),
            "at most 2×",
            max(ratios) <= 2,
        )


def families(seed: int) -> Iterator[Row]:
    for family in arrays.FAMILIES:
        drawn = scenes(arrays, family, 40, _UNSEEN + seed, 400)
        summary = arrays.Summary.of([arrays.score(scene) for scene in drawn])
        judged = summary.cover is not None
        yield {
            "`Beamformer`": family,
            "Below the best loading": f"{summary.below_best:.2f} dB",
            "Worst": f"{summary.worst_below_best:.2f} dB",
            "Below delay-and-sum, at worst": f"{summary.worst_below_plain:.2f} dB",
            "False alarms": f"{summary.false_alarms:.2f}×" if judged else "",
            "Cover": f"{summary.cover:.1%}" if judged else "",
            "Met": verdict(summary.met),
        }


CASES: Cases = {
    "few-snapshots": few_snapshots,
    "real-training": real_training,
    "battery-arrays": families,
}
