"""What a rule measures against λ, with the point that was chosen."""

from typing import TYPE_CHECKING

import numpy as np

from streamreg.core.types import Array
from streamreg.views.view import COLOURS, RED, Axis, Series, View

if TYPE_CHECKING:
    from streamreg.selection.rules import Curve

_MEASURES = {
    "auto": "−log-posterior (scaled)",
    "ml": "−log-likelihood (scaled)",
    "gcv": "GCV score",
    "loo": "Leave-one-out error",
    "kfold": "Held-out error",
    "forward": "Forward error",
    "bayes": "Log posterior",
    "discrepancy": "Misfit over its expected value",
    "slope": "Slope of the misfit",
    "lcurve": "Curvature of the L-curve",
}


def criterion_view(rule: str, curve: "Curve", used: float | None = None, why: str = "") -> View:
    """`used` is the λ in force, which something other than this rule may have set."""

    def point(name: str, penalty: float, colour: str) -> Series:
        at = np.clip([penalty], curve.penalties.min(), curve.penalties.max())
        height = np.interp(np.log(at), np.log(curve.penalties), curve.values)
        return Series(f"{name}: λ = {penalty:.4g}", at, height, colour, "points")

    series = [Series("", curve.penalties, curve.values)]
    if used is None or np.isclose(used, curve.chosen, rtol=0.02, atol=0):
        series.append(point("chosen", curve.chosen, RED))
    else:
        series.append(point(f"best by {rule}", curve.chosen, COLOURS[2]))
        series.append(point(f"in use{why}", used, RED))
    errors = rule in ("gcv", "loo", "kfold", "forward", "discrepancy") and (curve.values > 0).all()
    y = Axis(_MEASURES.get(rule, "Score"), log=bool(errors))
    return View("criterion", f"Criterion: {rule}", Axis("λ", log=True), y, series)


def tone_curve(rule: str, cycles: Array, samples: Array) -> "Curve":
    """The tracker's curve for one window. `cycles` has each tone's phase at each sample."""
    from streamreg.regression.batch import penalty_curve

    columns = np.exp(2j * np.pi * cycles)
    real = samples.dtype.kind != "c"
    design = np.hstack([columns.real, columns.imag]) if real else columns
    return penalty_curve(design, samples, rule, intercept=real)
