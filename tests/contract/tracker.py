import numpy as np

from contract import Case
from streamreg import SinusoidTracker

CASES = {
    "real": Case(lambda: SinusoidTracker([0.11, 0.2], 50)),
    "channels": Case(lambda: SinusoidTracker([0.11], 50, "ml", horizon=[1, 4], hop=3), (2,), False),
    "trend": Case(lambda: SinusoidTracker([0.2], 50, trend=True)),
    "names": Case(lambda: SinusoidTracker({"b": 0.11, "a": 0.2}, 50, residual=True)),
    "taper": Case(lambda: SinusoidTracker([0.11], 50, taper=("kaiser", 6), hop=2), (2,), False),
    "envelope": Case(lambda: SinusoidTracker([0.11], 50, envelope=2, taper=np.linspace(1, 2, 50))),
    "variances": Case(lambda: SinusoidTracker([0.11, 0.2], 50, prior_cov=[1, 0.1])),
    "covariance": Case(
        lambda: SinusoidTracker([0.11, 0.12], 50, prior_cov=[[1, 0.5j], [-0.5j, 1]])
    ),
}
