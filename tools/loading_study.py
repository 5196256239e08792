"""Compare the loading rules, and draw the pictures of docs/arrays.md."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import loading
from streamreg import beamform, steering
from streamreg.arrays.settings import RULES
from streamreg.simulate import StapClutter

CHOICES = (*RULES, 0)


def print_table(heading: list[object], rows: Iterable[list[object]]) -> None:
    print("|", " | ".join(map(str, heading)), "|\n" + "|---" * len(heading) + "|")
    for row in rows:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)


def draw_losses(options: argparse.Namespace) -> None:
    """Each rule's mean SINR loss against the number of snapshots, on the simulated scenes."""
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    styles = {"best": {"color": "0.75", "linewidth": 6}, "auto": {"color": "k", "zorder": 9}}
    for panel, (name, (*_, counts)) in zip(
        figure.subplots(2, 3).ravel(), loading.SCENES.items(), strict=True
    ):
        scene = loading.scene_named(name, options.seed)
        sets = (loading.training_sets(scene, count, options.trials) for count in counts)
        trials = (loading.simulated_trials(scene, each) for each in sets)
        losses = [loading.mean_losses(each, scene.steering[None], CHOICES) for each in trials]
        for rule in losses[0]:
            style = styles.get(rule, {"marker": ".", "linewidth": 1})
            panel.semilogx(counts, [at[rule][0] for at in losses], label=rule or "none", **style)
        panel.set(title=name, xlabel="training snapshots M", ylabel="SINR loss, dB")
        panel.set_xticks(counts, map(str, counts))
        panel.minorticks_off()
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(options.picture, dpi=80)


def study_geophones(options: argparse.Namespace) -> None:
    """What the other rules lose on real noise, in dB beyond the best single loading."""
    rules, targets = CHOICES[1:], loading.GEOPHONE_TARGETS
    trials = (loading.geophone_trials(count, options.trials) for count in loading.GEOPHONE_COUNTS)
    losses = [loading.mean_losses(each, targets, rules) for each in trials]
    excess = np.array([[at[rule] - at["best"] for at in losses] for rule in rules])
    print_table(["", *rules], [["mean", *excess.mean((1, 2))], ["worst", *excess.max((1, 2))]])


def draw_map(options: argparse.Namespace) -> None:
    """An angle–Doppler map of clutter, a jammer and a target."""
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
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    pictures = {"loss": draw_losses, "map": draw_map}
    for name, study in (pictures | {"geophones": study_geophones}).items():
        command = commands.add_parser(name, help=study.__doc__)
        command.set_defaults(study=study)
        command.add_argument("--trials", type=int, default=loading.TRIALS)
        command.add_argument("--seed", type=int, default=0)
        if name in pictures:
            command.add_argument("picture", type=Path, help="the .png file to draw")
    options = parser.parse_args()
    with threadpool_limits(1):
        options.study(options)


if __name__ == "__main__":
    main()
