"""How a model is fitted to a stream, and the format of the results that follows from it."""

from typing import NamedTuple

from streamreg.core.estimator import Form
from streamreg.selection.rules import Rule
from streamreg.tracker.model import Model
from streamreg.tracker.table import Format


class Method(NamedTuple):
    rule: Rule
    scored: bool
    """Whether past errors have a say in the λ of forecasts."""
    rejects: bool
    whitens: bool
    hop: int
    error_bars: bool
    horizon_axis: bool
    shortcuts: bool = True
    """Not for an engine that lasts only a few samples, or that factors windows its own way."""
    among: tuple[int, int] | None = None
    """If the results have other channels too: the place of the engine's first, and how many."""


def format_for(model: Model, method: Method, form: Form) -> Format:
    return Format(
        model=model,
        channels=(form.channels,) if form.shape else (),
        horizons=(model.horizons,) if method.horizon_axis else (),
        error_bars=method.error_bars,
        two_penalties=method.scored and method.rule.penalty == "auto",
    )
