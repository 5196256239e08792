import numpy as np

from contract import Case
from streamreg import (
    Beamformer,
    BearingTracker,
    Estimates,
    SnapshotCovariance,
    Status,
    WidebandBeamformer,
    steering,
)

MICROPHONES = {
    "positions": [[0.2, 0.0], [0.0, 0.2], [-0.2, 0.0]],
    "speed": 343,
    "sample_rate": 2000,
    "band": [100, 400],
    "frame": 16,
    "window": 6,
    "hop": 2,
}


def read_after_each(running, rows, index=None):
    """The covariance gives no rows of its own, so these hold one of its entries."""
    start = running.index if index is None else index
    entries = []
    status = []
    for number, row in enumerate(rows, start):
        missing = running.missing
        running.update(row, number)
        entries.append(running.covariance[0, 1] if running.count else np.nan)
        status.append(Status.MISSING if running.missing > missing and number > start else 0)
    numbers = start + np.arange(len(rows))
    return Estimates(numbers, numbers / 1.0, np.array(status, int), np.array(entries, complex))


CASES = {
    "covariance": Case(lambda: SnapshotCovariance(20), (3,), False, read_after_each),
    "fading": Case(lambda: SnapshotCovariance(forgetting=0.9), (3,), feed=read_after_each),
    "beam": Case(
        lambda: Beamformer(steering.line(4, [0, 30]), 24, hop=8, guard=3, false_alarm=0.01),
        (4,),
        real=False,
    ),
    "bearing": Case(lambda: BearingTracker(**MICROPHONES), (3,)),
    "wideband": Case(lambda: WidebandBeamformer(**MICROPHONES, bearing=60), (3,), delay=16),
}
