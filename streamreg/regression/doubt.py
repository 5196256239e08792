"""What error bars owe to λ being an estimate, under the rule `auto`.

Where λ shrinks the fit much, the bars come mostly from the amplitudes' prior variance. That is
estimated from no more values than the fit has degrees of freedom: often one, for collinear columns.
"""

from streamreg._simd.jit import bare
from streamreg.core.error_bars import widened
from streamreg.core.types import Floats

_LEAST_FREEDOM = 3.0  # below this, the prior on λ says more than the data


@bare
def doubt(dof: float, columns: int, widening: Floats) -> float:
    """The factor on the amplitudes' variances, by Satterthwaite's (1946) rule.

    `dof` and `columns` count only what is penalised.
    """
    from_prior = 1 - dof / columns
    freedom = max(dof, 0.0) / (from_prior * from_prior + 1e-30)
    return float(widened(1.0, max(freedom, _LEAST_FREEDOM), widening))
