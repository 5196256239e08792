"""Space-time adaptive processing of radar cubes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import output
from streamreg.arrays.beams import row_of
from streamreg.arrays.cells import GUARD_CELLS, Neighbours, as_snapshots, in_order
from streamreg.arrays.design import BeamDesign, Origin
from streamreg.arrays.settings import DEFAULT_WINDOW, BeamformerSettings
from streamreg.arrays.training import Training
from streamreg.core.estimates import Estimates


def beamform_cube(
    cube: ArrayLike,
    axes: str | Sequence[str],
    steering: ArrayLike,
    window: int = DEFAULT_WINDOW,
    loading: float | str = "auto",
    hop: int = 1,
    *,
    guard: int = GUARD_CELLS,
    joint: bool = False,
    mismatch: float | str = "auto",
    outliers: str | None = None,
    false_alarm: float | None = None,
) -> Estimates:
    """The amplitude in every range cell, with weights trained on the cells on both sides of it.

    `axes` names the array's axes in order, as in "pulse,antenna,range", with "cube" for several.
    `steering` is `antenna ⊗ pulse`, whatever that order. Training takes `window` cells from beyond
    `guard` cells on each side, and `hop` neighbouring cells share their weights. The rest
    is as for `Beamformer`. The result has a row for each cell, placed by `cube` and `range`.
    """
    ordered = in_order(np.asanyarray(cube), axes)
    settings = BeamformerSettings(
        steering, loading=loading, joint=joint, mismatch=mismatch, outliers=outliers
    )
    design = BeamDesign(settings, Origin.CELLS)
    _, ranges, antennas, pulses = ordered.shape
    if design.sensors != antennas * pulses:
        raise ValueError(
            f"steering has {design.sensors} entries for {antennas} antennas × {pulses} pulses"
        )
    neighbours = Neighbours(ranges, window, guard, hop)
    rate = output.false_alarm_rate(false_alarm)
    design.check_window(window)
    parts = [
        output.apply(row_of(design, Training.of(cells[training])), cells[first:stop], rate)
        for cells in map(as_snapshots, ordered)
        for first, stop, training in neighbours
    ]
    index = np.arange(len(ordered) * ranges)
    places = output.cube_places(index, ranges, design.shape)
    found = Estimates(index, index / 1.0, **output.stacked(parts), **places)
    return found.labelled(design.layout(1.0))
