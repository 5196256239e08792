"""The domains and help of settings that several estimators have."""

from streamreg.core.settings import Domain, Number, SampleCount, Whole

PENALTY_RULES = (
    "auto",
    "ml",
    "gcv",
    "loo",
    "kfold",
    "forward",
    "bayes",
    "discrepancy",
    "slope",
    "lcurve",
)
DEFAULT_FOLDS = 5

POSITIVE = Number(above=0)
SPAN = SampleCount()
FOLDS = Whole(least=2)
NOISE = Domain(words=["coloured", "white"])
OUTLIERS = Domain(words=["reject", "keep"])

FOLDS_HELP = "How many blocks the rule kfold holds out in turn."
HOP_HELP = "Samples from one estimate to the next: one is made where (index + 1) % hop == 0."
HORIZON_HELP = (
    "How many samples ahead to predict, or a list of such. "
    "0 estimates the latest sample, and a negative number an earlier one."
)
NOISE_VARIANCE_HELP = "The noise's variance, if it is known. The rule discrepancy needs it."
NOISE_HELP = (
    "coloured learns the noise's spectrum from the stream, and white takes it to be flat. "
    "By default it is coloured under the penalty auto, and otherwise white."
)
OUTLIERS_HELP = (
    "reject leaves out spikes, bursts and fill values, and keep takes every sample. "
    "By default they are rejected under auto, and otherwise kept."
)
SAMPLE_RATE_HELP = "Samples per unit of time."


def noise_under(rule: float | str, given: str | None) -> str:
    """A number or a named rule gives the textbook estimator, unless the user says otherwise."""
    return given or ("coloured" if rule == "auto" else "white")


def outliers_under(rule: float | str, given: str | None) -> str:
    return given or ("reject" if rule == "auto" else "keep")
