from contract import Case
from streamreg import Forecaster

CASES = {
    "real": Case(lambda: Forecaster(3, 64)),
    "channels": Case(lambda: Forecaster([1, 4], 32, hop=3), (2,), real=False),
}
