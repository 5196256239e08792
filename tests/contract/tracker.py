from contract import Case
from streamreg import SinusoidTracker

CASES = {
    "real": Case(lambda: SinusoidTracker([0.11, 0.2], 50)),
    "channels": Case(lambda: SinusoidTracker([0.11], 50, "ml", horizon=[1, 4], hop=3), (2,), False),
    "trend": Case(lambda: SinusoidTracker([0.2], 50, trend=True)),
}
