from contract import Case
from streamreg import SinusoidTracker

CASES = {
    "phasor": Case(lambda: SinusoidTracker([0.11], phasor="P"), (2,)),
}
