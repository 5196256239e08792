"""Test the usual claims about ridge regression and its rules by Monte Carlo, and draw them.

python tools/rule_study.py [--trials N] [--seed N] [--images FOLDER]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import lfilter

from streamreg import Status, penalty_curve, ridge, theory
from streamreg.core.common_settings import PENALTY_RULES
from streamreg.core.types import Array

ROWS, TONES, NOISE = 64, 12, 0.1
A = np.exp(1j * np.outer(np.arange(ROWS), np.linspace(-0.25, 0.25, TONES)))
PENALTIES = np.geomspace(1e-8, 1e2, 41)


def energy(errors: Array) -> Array:
    """‖·‖² of each trial. Trials are columns."""
    return (np.abs(errors) ** 2).sum(axis=0)


def fixed_risk(s: Array, penalty: float) -> float:
    return np.trace(theory.fixed_error_covariance(A, s, penalty, NOISE)).real


class Study:
    """Close tones with unit amplitudes' variance, so that the true λ is the noise variance."""

    def __init__(self, trials: int, seed: int) -> None:
        self.trials, self.rng = trials, np.random.default_rng(seed)
        self.S = self.gaussian(TONES, trials)
        self.Y = self.observe(self.S)

    def gaussian(self, *shape: int) -> Array:
        return self.rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5

    def observe(self, S: Array) -> Array:
        return A @ S + NOISE**0.5 * self.gaussian(ROWS, self.trials)

    def compare_rules(self, title: str, Y: Array) -> None:
        print(
            f"{title}\n\n| Rule | Amplitude error | Its median | Signal error | Median λ "
            "| Spread of log10 λ |"
        )
        print("|---|---|---|---|---|---|")
        for rule in (NOISE, *PENALTY_RULES, 0):
            fit = ridge(A, Y, rule, noise_variance=NOISE)
            errors = fit.amplitudes.T - self.S
            name = {NOISE: "λ = 0.1", 0: "least squares"}.get(rule, f"`{rule}`")
            spread = f"{np.log10(fit.penalty).std():.2f}" if isinstance(rule, str) else ""
            print(
                f"| {name} | {energy(errors).mean():.3g} | {np.median(energy(errors)):.3g} "
                f"| {energy(A @ errors).mean() / ROWS:.3g} "
                f"| {np.median(fit.penalty):.2g} | {spread} |"
            )
        print()

    def coloured(self) -> Array:
        """The same signals in AR(1) noise of the same variance."""
        noise = lfilter(
            [(NOISE * (1 - 0.9**2)) ** 0.5], [1, -0.9], self.gaussian(3 * ROWS, self.trials), axis=0
        )
        return A @ self.S + noise[-ROWS:]

    def error_against_penalty(self, left: Axes, right: Axes) -> str:
        errors = [ridge(A, self.Y, p).amplitudes.T - self.S for p in PENALTIES]
        gap = 0.0
        for axes, formula, matrix, title, share in (
            (left, theory.random_error_covariance, np.eye(TONES), "Amplitude error", 1),
            (right, theory.signal_error_covariance, A, "Signal error a sample", ROWS),
        ):
            exact = np.array([np.trace(formula(A, p, NOISE, 1.0)).real for p in PENALTIES]) / share
            measured = np.array([energy(matrix @ e).mean() for e in errors]) / share
            gap = max(gap, np.abs(measured / exact - 1).max())
            axes.loglog(PENALTIES, exact, label="formula")
            axes.loglog(PENALTIES, measured, ".", label="simulated")
            axes.axvline(NOISE, color="grey", linestyle=":", label="true λ")
            axes.set(xlabel="λ", title=title)
        return f"The formulas are within {gap:.1%} of simulation at every λ."

    def histograms(self, left: Axes, right: Axes) -> str:
        findings = []
        for axes, rule in (left, "ml"), (right, "gcv"):
            logs = np.log10(ridge(A, self.Y, rule).penalty)
            axes.hist(np.clip(logs, -9, 2), np.linspace(-9, 2, 67), log=True, label="trials")
            axes.axvline(np.log10(NOISE), color="grey", linestyle=":", label="true λ")
            axes.set(xlabel="log10 λ (clipped at −9)", title=rule)
            findings.append(
                f"`{rule}` is below the true λ in {np.mean(logs < -1):.0%} of trials, "
                f"and 100 times below in {np.mean(logs < -3):.1%}."
            )
        return " ".join(findings)

    def fixed_amplitudes(self, left: Axes, right: Axes) -> str:
        unit = self.S[:, 0] / np.linalg.norm(self.S[:, 0])
        plain, sizes = fixed_risk(unit, 0), np.geomspace(0.1, 1e5, 25)
        left.loglog(sizes, [fixed_risk(size * unit, NOISE) for size in sizes], label="λ = 0.1")
        samples = (size * unit[:, None] for size in sizes)
        measured = [
            energy(ridge(A, self.observe(s), NOISE).amplitudes.T - s).mean() for s in samples
        ]
        left.loglog(sizes, measured, ".", label="simulated")
        left.axhline(plain, color="grey", label="least squares")
        left.set(xlabel="‖s‖", title="Amplitude error at a fixed λ")
        penalties, gains = np.geomspace(1e-12, 1e2, 57), []
        for size in 1, 1e3, 1e5:
            ratios = np.array([fixed_risk(size * unit, p) for p in penalties]) / plain
            right.loglog(penalties, ratios, label=f"‖s‖ = {size:g}")
            gains.append(f"{ratios.min():.4g} at ‖s‖ = {size:g}")
        right.axhline(1, color="grey")
        right.set(xlabel="λ", title="Error over that of least squares")
        noise = fixed_risk(0 * unit, NOISE)
        even = ((plain - noise) / (fixed_risk(unit, NOISE) - noise)) ** 0.5
        return (
            f"λ = 0.1 beats least squares up to ‖s‖ = {even:.0f}. "
            f"The best λ leaves, of its error, {', '.join(gains)}."
        )

    def stein_and_plug_in(self, left: Axes, right: Axes) -> str:
        return f"{self._stein(left)} {self._plug_in(right)}"

    def _stein(self, axes: Axes) -> str:
        """A = I with unit noise. James-Stein is ridge at a λ taken from the data."""
        sizes, noise = np.linspace(0, 12, 13), self.gaussian(TONES, self.trials)
        risks: dict[str, list[float]] = {"James-Stein": [], "λ = 1": [], "`ml`": []}
        for size in sizes:
            s = np.full((TONES, 1), size / TONES**0.5)
            Y = s + noise
            by_ml = ridge(np.eye(TONES), Y, "ml")
            stein = Y * np.maximum(1 - (TONES - 1) / energy(Y), 0)
            estimates = stein, ridge(np.eye(TONES), Y, 1).amplitudes.T, by_ml.amplitudes.T
            for risk, estimate in zip(risks.values(), estimates, strict=True):
                risk.append(energy(estimate - s).mean() / energy(noise).mean())
        for name, risk in risks.items():
            axes.plot(sizes, risk, label=name.strip("`"))
        axes.axhline(1, color="grey")
        axes.set(xlabel="‖s‖", ylim=(0, 2), title="A = I: error over least squares'")
        undecided = np.mean(by_ml.status & Status.NO_SOLUTION > 0)
        return (
            f"With A = I, James-Stein has {min(risks['James-Stein']):.2f} to "
            f"{max(risks['James-Stein']):.2f} of the error of least squares; "
            f"`ml` reports no solution in {undecided:.0%} of trials."
        )

    def _plug_in(self, axes: Axes) -> str:
        """Minimise the fixed-s error at the estimates of s and of the noise, and repeat."""
        left, singular, _ = np.linalg.svd(A, full_matrices=False)
        b, eigen = left.conj().T @ self.Y, singular[:, None] ** 2
        rest = energy(self.Y - left @ b)
        grid = np.geomspace(1e-10, 1e3, 261)
        # The trace of the fixed-s covariance is linear in each component's |s|².
        bias, noise = (grid / (eigen + grid)) ** 2, (eigen / (eigen + grid) ** 2).sum(axis=0)
        findings = []
        for start, name in (NOISE, "the true λ"), (1e-8, "λ = 1e-8"):
            penalty, medians = np.full(self.trials, start), [start]
            for _ in range(12):
                sizes = eigen * np.abs(b / (eigen + penalty)) ** 2
                lost = penalty / (eigen + penalty)
                variance = (rest + energy(lost * b)) / (ROWS - TONES + lost.sum(axis=0))
                penalty = grid[(sizes.T @ bias + np.outer(variance, noise)).argmin(axis=1)]
                medians.append(np.median(penalty))
            estimates = [ridge(A, y, p).amplitudes for y, p in zip(self.Y.T, penalty, strict=True)]
            errors = energy(np.transpose(estimates) - self.S)
            axes.semilogy(medians, ".-", label=f"from {name}")
            findings.append(
                f"From {name}, the plug-in rule ends at a median λ of {medians[-1]:.2g}, with "
                f"amplitude error {errors.mean():.3g} (median {np.median(errors):.3g})."
            )
        axes.axhline(NOISE, color="grey", linestyle=":", label="true λ")
        axes.set(xlabel="round", title="Plug-in rule: median λ")
        return " ".join(findings)

    def misfit(self, left: Axes, right: Axes) -> str:
        penalties = np.geomspace(1e-9, 1e3, 200)
        for axes, rule, title in (left, "discrepancy", "χ² / N"), (right, "slope", "d RSS / dλ"):
            for trial, y in enumerate(self.Y.T[:4]):
                curve = penalty_curve(A, y, rule, penalties, noise_variance=NOISE)
                (line,) = axes.loglog(penalties, curve.values, linewidth=1)
                at = penalty_curve(A, y, rule, [curve.chosen], noise_variance=NOISE)
                axes.plot(*at[:2], "o", color=line.get_color(), label=None if trial else rule)
            axes.axvline(NOISE, color="grey", linestyle=":", label="true λ")
            axes.set(xlabel="λ, the prior's weight", title=f"{title} in four trials")
        left.axhline(1, color="grey")
        left.set(ylim=(0.5, 10), xlim=(1e-9, 1e2))
        fit = ridge(A, self.Y, "discrepancy", noise_variance=NOISE)
        rootless = fit.status & Status.NO_SOLUTION > 0
        errors = energy(fit.amplitudes.T - self.S)[~rootless]
        smallest = np.linalg.svd(A, compute_uv=False)[-1] ** 2
        return (
            f"χ² = N has no root in {rootless.mean():.0%} of trials; in the rest the amplitude "
            f"error is {errors.mean():.3g}. The steepest slope is at a median "
            f"{np.median(ridge(A, self.Y, 'slope').penalty) / smallest:.2f} times the least σ²."
        )


def draw(panels: Callable[[Axes, Axes], str], folder: Path | None) -> None:
    figure = Figure((8, 2.9), dpi=80, layout="constrained")
    left, right = figure.subplots(1, 2)
    print(f"- {panels(left, right)}")
    for axes in left, right:
        axes.legend(fontsize="small")
    if folder:
        figure.savefig(folder / f"rules-{panels.__name__.replace('_', '-')}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--images", type=Path, help="the folder for the pictures")
    arguments = parser.parse_args()
    if arguments.images:
        arguments.images.mkdir(parents=True, exist_ok=True)
    study = Study(arguments.trials, arguments.seed)
    study.compare_rules("White noise", study.Y)
    study.compare_rules("AR(1) noise of 0.9", study.coloured())
    for panels in (
        study.error_against_penalty, study.histograms, study.fixed_amplitudes,
        study.stein_and_plug_in, study.misfit,
    ):  # fmt: skip
        draw(panels, arguments.images)


if __name__ == "__main__":
    main()
