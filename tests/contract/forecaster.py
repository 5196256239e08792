from contract import Case
from streamreg import Forecaster

CASES = {
    "real": Case(lambda: Forecaster(3, 64)),
    "channels": Case(lambda: Forecaster([1, 4], 32, hop=3), (2,), real=False),
    "antennas": Case(lambda: Forecaster(2, 128, align="slope"), (2, 5), real=False),
    "seasons": Case(lambda: Forecaster(2, 32, seasons=[9, 100], joint=False), (2,)),
}
