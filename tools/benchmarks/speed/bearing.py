"""The bearing tracker beside pyroomacoustics' NormMUSIC."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import Cases, Row
from benchmarks.accuracy import rooms
from benchmarks.speed import comparison, race
from streamreg.core.types import Array

HOP = 4


def bearing(seed: int) -> Iterator[Row]:
    scene = rooms.room(np.random.default_rng(seed), talkers=2)

    def check(*results: list[Array]) -> None:
        for rows in results:
            assert np.median([rooms.errors(row, scene.bearings).min() for row in rows]) < 10

    ours = partial(rooms.ours, scene, HOP)
    rates = race(len(ours()), ours, [partial(rooms.norm_music, scene, HOP)], check)
    work = f"`BearingTracker`: two talkers, {len(scene.positions)} microphones, 360 bearings"
    yield comparison(work, "pyroomacoustics `NormMUSIC`", rates, 2)


CASES: Cases = {"bearing": bearing}
