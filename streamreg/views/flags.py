"""Status flags in plain words."""

from typing import NamedTuple

from streamreg.core.status import Status


class FlagWording(NamedTuple):
    words: str
    trouble: bool = False
    """Whether it casts doubt on the results. The others only tell how they came about."""


_FLAGS = {
    Status.FILLING: FlagWording("the window is still filling"),
    Status.MISSING: FlagWording("some of the window's samples were missing or rejected"),
    Status.EMPTY: FlagWording("no samples to estimate from", trouble=True),
    Status.AT_LOWER: FlagWording("the data look free of noise"),
    Status.AT_UPPER: FlagWording("the data look like noise alone"),
    Status.NO_SOLUTION: FlagWording(
        "λ cannot be chosen: the data are too few, or constant", trouble=True
    ),
    Status.RANK_DEFICIENT: FlagWording("the data alone cannot tell all the terms apart"),
    Status.FORWARD: FlagWording("λ is chosen by recent forecast errors"),
    Status.MISFIT: FlagWording(
        "the model misses part of the signal: doubt the intervals", trouble=True
    ),
    Status.UNPREDICTABLE: FlagWording("nothing forecasts better than the mean"),
    Status.OUTLIER: FlagWording("a wild sample was rejected"),
    Status.UNRESOLVED: FlagWording("the window is too short to separate some tones", trouble=True),
}
_OF_ARRAYS = _FLAGS | {
    Status.MISSING: FlagWording("some snapshots are missing, or a sensor is dead"),
    Status.AT_LOWER: FlagWording("the training needs next to no loading"),
    Status.AT_UPPER: FlagWording("no interference to null: the weights are delay-and-sum"),
    Status.MISFIT: FlagWording("a source in the main beam was taken for the target, and spared"),
    Status.OUTLIER: FlagWording("wild training snapshots were left out"),
    Status.UNRESOLVED: FlagWording("something inside the main beam is being nulled", trouble=True),
}


def plain_flags(status: int, of_array: bool) -> list[FlagWording]:
    """Those that are set. A window that is filling is short of data, and that is no trouble."""
    flags = [(_OF_ARRAYS if of_array else _FLAGS)[flag] for flag in Status(status)]
    return [FlagWording(flag.words) for flag in flags] if status & Status.FILLING else flags
