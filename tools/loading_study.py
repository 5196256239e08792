"""Measure the loading rules and the error bars, and draw the pictures of docs/arrays.md.

python tools/loading_study.py loss [SCENE ...] [--rules auto loo] [--picture FILE.png]
python tools/loading_study.py recording NOISE.npy [--rows 500]
python tools/loading_study.py bars
python tools/loading_study.py target
python tools/loading_study.py map FILE.png
"""

import argparse
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import hilbert
from threadpoolctl import threadpool_limits

from streamreg import steering
from streamreg._types import Array
from streamreg.arrays import beamform
from streamreg.arrays.design import Beams, Design, SingularError
from streamreg.factor.thin_svd import Svd
from streamreg.selection.loading import RULES
from streamreg.simulate import ColouredNoise, LineInterference, StapClutter
from streamreg.training import factor_snapshots

BARE_LINE = {"sensors": 32, "frequencies": [], "powers_db": [], "target_frequency": 0.05}
SCENES: dict[str, tuple[Callable[[int], ColouredNoise], list[int]]] = {
    "stap": (lambda seed: StapClutter(seed=seed), [16, 24, 32, 64, 128, 256]),
    "jammed": (
        lambda seed: StapClutter(target_doppler=0.15, jammer_db=30, seed=seed),
        [24, 32, 64, 128, 256],
    ),
    "interferers": (lambda seed: LineInterference(seed=seed), [4, 8, 16, 32, 64]),
    "correlated": (
        lambda seed: LineInterference(**BARE_LINE, correlation=0.9, seed=seed),
        [8, 16, 32, 64, 128],
    ),
    "white": (lambda seed: LineInterference(**BARE_LINE, seed=seed), [8, 16, 32, 64, 128]),
}
LOADINGS = 10 ** np.arange(-9, 5, 0.1)  # of the sensors' mean power

Trial = tuple[Array, Callable[[Array], Array]]
"""Training snapshots, and the loss in dB of rows of weights."""


def fixed_weights(svd: Svd, target: Array, loadings: Array) -> Array:
    inside, power = svd.U.conj().T @ target, svd.S**2 / svd.Vh.shape[1]
    directions = (inside * loadings[:, None] / (power + loadings[:, None])) @ svd.U.T
    if len(power) < len(target):
        directions += target - svd.U @ inside
    return directions / (directions @ target.conj())[:, None]


def mean_losses(
    trials: Iterable[Trial], target: Array, power: float, rules: list[str]
) -> dict[str, float]:
    """In dB, for each rule and for the one loading that is best over all the trials."""
    designs = {rule: Design(target, 0 if rule == "none" else rule) for rule in rules}
    losses: dict[str, list[float]] = {rule: [] for rule in rules}
    fixed = []
    for snapshots, loss in trials:
        svd, _ = factor_snapshots(snapshots)
        fixed.append(loss(fixed_weights(svd, target, power * LOADINGS)))
        for rule, design in designs.items():
            with suppress(SingularError):
                losses[rule].append(loss(Beams(design, svd).weights))
    means = {rule: np.mean(values) if values else np.nan for rule, values in losses.items()}
    return {"best": np.mean(fixed, axis=0).min(), **means}


def print_heading(*names: str) -> None:
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")


def print_row(name: str, count: int, values: Iterable[float]) -> None:
    cells = ("–" if np.isnan(value) else f"{value:.2f}" for value in values)
    print(f"| {name} | {count} |", " | ".join(cells), "|", flush=True)


def simulated_trials(scene: ColouredNoise, count: int, trials: int) -> Iterable[Trial]:
    for snapshots in scene.samples(0, count * trials).reshape(trials, count, -1):
        yield snapshots, lambda weights: -10 * np.log10(scene.sinr_loss(weights))


def study_loss(options: argparse.Namespace) -> None:
    names, results = options.scenes or list(SCENES), {}
    print("Mean SINR loss in dB: of the best single loading, and what each rule adds to it\n")
    print_heading("Scene", "M", "best", *options.rules)
    for name in names:
        scene = SCENES[name][0](options.seed)
        power = scene.covariance.diagonal().real.mean()
        for count in SCENES[name][1]:
            trials = simulated_trials(scene, count, options.trials)
            results[name, count] = found = mean_losses(trials, scene.steering, power, options.rules)
            print_row(
                name, count, [found["best"], *(found[r] - found["best"] for r in options.rules)]
            )
    if options.picture:
        draw_losses(results, names, options.picture)


def draw_losses(
    results: dict[tuple[str, int], dict[str, float]], names: list[str], path: Path
) -> None:
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    styles = {"best": {"color": "0.75", "linewidth": 6}, "auto": {"color": "k", "zorder": 9}}
    for panel, name in zip(panels, names, strict=False):
        counts = SCENES[name][1]
        for rule in results[name, counts[0]]:
            style = styles.get(rule, {"marker": ".", "linewidth": 1})
            panel.semilogx(counts, [results[name, m][rule] for m in counts], label=rule, **style)
        panel.set(title=name, xlabel="training snapshots M", ylabel="SINR loss, dB")
        panel.set_xticks(counts, map(str, counts))
        panel.minorticks_off()
    for panel in panels[len(names) :]:
        panel.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(path, dpi=80)


def recorded_trials(noise: Array, count: int, trials: int) -> Iterable[Trial]:
    """Windows all along the recording, each scored on up to 200 snapshots that follow it."""
    for start in np.unique(np.linspace(0, len(noise) - count - 100, trials).astype(int)):
        later = noise[start + count :][:200]

        def loss(weights: Array, later: Array = later) -> Array:
            return 10 * np.log10(np.mean(np.abs(weights.conj() @ later.T) ** 2, axis=-1))

        yield noise[start : start + count], loss


def study_recording(options: argparse.Namespace) -> None:
    noise = hilbert(np.load(options.path)[: options.rows].astype(float), axis=0)
    print("Output power in dB above that of the best single loading\n")
    print_heading("Cycles a sensor", "M", *options.rules)
    for frequency in options.frequencies:
        target = steering.phase_ramp(noise.shape[1], frequency)
        for count in (24, 48, 96, 192):
            trials = recorded_trials(noise, count, options.trials)
            found = mean_losses(trials, target, np.mean(np.abs(noise) ** 2), options.rules)
            print_row(str(frequency), count, [found[r] - found["best"] for r in options.rules])


def study_bars(options: argparse.Namespace) -> None:
    print_heading("Scene", "M", "95% intervals cover, %", "False alarms in 1,000, at 1e-3")
    for name in options.scenes or SCENES:
        scene = SCENES[name][0](options.seed)
        for count in (16, 32, 64, 128):
            rates = []
            for snapshots, _ in simulated_trials(scene, count, options.trials):
                fit = beamform(scene.steering, scene.steering, snapshots, false_alarm=1e-3)
                # The output is Gaussian and of known power, so the rates need no test snapshots.
                power = np.vdot(fit.weights, scene.covariance @ fit.weights).real
                radii = np.array([np.sqrt(np.log(20)) * fit.amplitude_std, fit.threshold])
                rates.append(np.exp(-(radii**2) / power))
            outside, alarms = np.mean(rates, axis=0)
            print_row(name, count, [100 * (1 - outside), 1000 * alarms])


def study_target(options: argparse.Namespace) -> None:
    """Ten sensors whose training holds a 10 dB target 1° off the beam, and a 40 dB jammer."""
    frequencies = np.sin(np.radians([1, 30])) / 2
    scene = LineInterference(10, frequencies.tolist(), [10, 40], seed=options.seed)
    sources = steering.phase_ramp(10, frequencies)
    print_heading("Setting", "M", "Gain on the target, dB", "Gain on the jammer, dB")
    for name, settings in {"default": {}, "`mismatch=0`": {"mismatch": 0}}.items():
        for count in (16, 128):
            trials = simulated_trials(scene, count, options.trials)
            gains = [beamform(sources, scene.steering, Z, **settings).amplitudes for Z, _ in trials]
            print_row(name, count, 10 * np.log10(np.mean(np.abs(gains) ** 2, axis=0)))


def draw_map(options: argparse.Namespace) -> None:
    radar = StapClutter(jammer_db=30, seed=options.seed)
    angles, dopplers = np.linspace(-60, 60, 81), np.linspace(-0.5, 0.5, 81)
    grid = steering.space_time(8, 8, angles, dopplers[:, None])
    echo = radar.samples(48, 1)[0] + 2 * steering.space_time(8, 8, -20, 0.25)
    fit = beamform(echo, grid, radar.samples(0, 48))
    maps = {
        "Capon spectrum of 48 training snapshots": fit.spectrum,
        "Test snapshot: |amplitude / std|²": np.abs(fit.amplitudes / fit.amplitude_std) ** 2,
    }
    figure = Figure(figsize=(10, 4), layout="constrained")
    for panel, (title, power) in zip(figure.subplots(1, 2), maps.items(), strict=True):
        floor = None if power is fit.spectrum else 0
        mesh = panel.pcolormesh(angles, dopplers, 10 * np.log10(power), vmin=floor)
        figure.colorbar(mesh, label="dB")
        panel.set(title=title, xlabel="angle, degrees", ylabel="Doppler, cycles a pulse")
    figure.savefig(options.picture, dpi=80)


def main() -> None:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--trials", type=int, default=500)
    shared.add_argument("--seed", type=int, default=0)
    shared.add_argument("--rules", nargs="+", choices=[*RULES, "none"], default=[*RULES, "none"])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    studies = {
        "loss": study_loss,
        "recording": study_recording,
        "bars": study_bars,
        "target": study_target,
        "map": draw_map,
    }
    each = {name: commands.add_parser(name, parents=[shared]) for name in studies}
    for name, study in studies.items():
        each[name].set_defaults(study=study)
    for name in ("loss", "bars"):
        each[name].add_argument("scenes", nargs="*", metavar="SCENE", help=", ".join(SCENES))
    each["loss"].add_argument("--picture", type=Path)
    each["map"].add_argument("picture", type=Path)
    each["recording"].add_argument(
        "path", type=Path, help="real noise, as time × sensors in a line"
    )
    each["recording"].add_argument("--rows", type=int, help="how many to use, from the start")
    each["recording"].add_argument(
        "--frequencies", type=float, nargs="+", default=np.arange(-10, 10) / 20
    )
    options = parser.parse_args()
    if unknown := set(getattr(options, "scenes", ())) - set(SCENES):
        parser.error(f"unknown scene {', '.join(sorted(unknown))}; there are {', '.join(SCENES)}")
    with threadpool_limits(1):
        options.study(options)


if __name__ == "__main__":
    main()
