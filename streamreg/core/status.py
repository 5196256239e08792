"""The bit flags that qualify an estimate."""

from enum import IntFlag


class Status(IntFlag):
    """Zero means a full, clean window and a λ inside its range."""

    OK = 0
    FILLING = 1
    """The window reaches back before the start of the stream."""
    MISSING = 2
    """Some of the window's samples are missing and were left out, or a sensor is dead."""
    EMPTY = 4
    """There is nothing to estimate from; the values are NaN."""
    AT_LOWER = 8
    """The best λ is the smallest of its range: the data look free of noise."""
    AT_UPPER = 16
    """The best λ is the largest of its range: the data look like noise alone."""
    NO_SOLUTION = 32
    """The rule cannot tell one λ from another; the largest was used."""
    RANK_DEFICIENT = 64
    """The data cannot separate all the columns; the estimate is the one of least norm."""
    FORWARD = 128
    """λ was chosen by recent forecast errors."""
    MISFIT = 256
    """The residuals are not white noise. For weights: a source near the target was spared."""
    UNPREDICTABLE = 512
    """No model forecasts the stream better than its mean does."""
    OUTLIER = 1024
    """A sample lay too far from the others to be believed, and was left out."""
    UNRESOLVED = 2048
    """The window is too short to separate some of the tones.

    For weights: something inside the main beam is being nulled.
    """


# Kernels need plain integers.
FILLING = int(Status.FILLING)
MISSING = int(Status.MISSING)
EMPTY = int(Status.EMPTY)
AT_LOWER = int(Status.AT_LOWER)
AT_UPPER = int(Status.AT_UPPER)
NO_SOLUTION = int(Status.NO_SOLUTION)
RANK_DEFICIENT = int(Status.RANK_DEFICIENT)
FORWARD = int(Status.FORWARD)
MISFIT = int(Status.MISFIT)
UNPREDICTABLE = int(Status.UNPREDICTABLE)
OUTLIER = int(Status.OUTLIER)
UNRESOLVED = int(Status.UNRESOLVED)
