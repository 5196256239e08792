"""How a run of stamps advances: the evidence by which a table's time is chosen."""

from typing import NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats

EVEN = 0.8
"""The evenness that makes a column a clock, whatever its name."""
_REGULAR = 0.15  # of the typical step: enough for months of 28 to 31 days


class Steps(NamedTuple):
    typical: float
    """Of those that are not zero. It is negative if the newest row comes first."""
    total: int
    repeated: int
    backward: int
    """Against the typical step."""
    irregular: int
    """Unlike the typical step, in any way."""

    @classmethod
    def of(cls, stamps: Floats) -> "Steps":
        steps = np.diff(stamps[np.isfinite(stamps)])
        moving = steps[steps != 0]
        direction = np.sign(np.sign(moving).sum()) or 1.0
        onward = moving[moving * direction > 0] * direction
        typical = (
            float(direction * np.quantile(onward, 0.5, method="lower")) if len(onward) else 0.0
        )
        regular = int(np.count_nonzero(np.abs(moving - typical) <= _REGULAR * abs(typical)))
        repeated = len(steps) - len(moving)
        return cls(typical, len(steps), repeated, len(moving) - len(onward), len(steps) - regular)

    @classmethod
    def within(cls, stamps: Floats, groups: Array) -> "Steps":
        """Of each group by itself, added up."""
        each = [cls.of(stamps[groups == group]) for group in np.unique(groups)]
        counts = np.sum([steps[1:] for steps in each], axis=0).tolist()
        return cls(float(np.median([steps.typical for steps in each])), *counts)

    @property
    def faults(self) -> int:
        return self.repeated + self.backward

    @property
    def advancing(self) -> bool:
        """Time moves, and nearly always one way."""
        moving = self.total - self.repeated
        return moving > 0 and self.backward <= 0.1 * moving

    @property
    def evenness(self) -> float:
        return 1 - self.irregular / self.total if self.total else 0.0
