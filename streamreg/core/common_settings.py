"""The domains and help of settings that several estimators have."""

from streamreg.core.settings import Number, Span, Whole

PENALTY_RULES = ("ml", "gcv", "loo", "kfold", "forward", "bayes", "discrepancy", "slope", "lcurve")
DEFAULT_FOLDS = 5

POSITIVE = Number(above=0)
SPAN = Span()
FOLDS = Whole(least=2)

FOLDS_HELP = "How many blocks the rule kfold holds out in turn."
HOP_HELP = "Samples from one estimate to the next: one is made where (index + 1) % hop == 0."
HORIZON_HELP = (
    "How many samples ahead to predict, or a list of such. "
    "0 estimates the latest sample, and a negative number an earlier one."
)
NOISE_VARIANCE_HELP = "The noise's variance, if it is known. The rule discrepancy needs it."
SAMPLE_RATE_HELP = "Samples per unit of time."
