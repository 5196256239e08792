"""The running covariance and SVD of an array's snapshots."""

import numpy as np
from numpy.typing import ArrayLike

from streamreg.arrays import format_1
from streamreg.arrays.settings import DEFAULT_WINDOW, CovarianceSettings
from streamreg.arrays.snapshots import check_window, snapshots
from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Chunk, Estimator, Form
from streamreg.core.types import Array, State
from streamreg.linalg.memories import Fading, Sliding
from streamreg.linalg.svd import Svd


def no_rows() -> Estimates:
    """What an engine gives for snapshots that it only learns from."""
    nothing = np.empty(0, np.int64)
    return Estimates.of({"index": nothing, "time": nothing, "status": nothing})


class _CovarianceEngine:
    reach = 0  # a memory can skip at any time

    def __init__(self, memory: Sliding | Fading) -> None:
        self.memory = memory
        self.missing = 0

    def advance(self, chunk: Chunk) -> Estimates:
        if len(chunk.samples):
            self.missing += self.memory.append(chunk.samples)
        return no_rows()

    def skip(self, count: int) -> None:
        self.missing += count
        self.memory.skip(count)

    def get_state(self) -> State:
        return {"missing": self.missing, "memory": self.memory.get_state()}

    def set_state(self, state: State) -> None:
        self.missing = checks.whole("missing", state["missing"], least=0)
        self.memory.set_state(state["memory"])


class SnapshotCovariance(CovarianceSettings, Estimator[_CovarianceEngine]):
    """The mean of `z z^H` over recent snapshots z, and their SVD.

    Both are brought up to date when read, at a cost that follows what has arrived since.
    """

    _samples_name = "Z"
    _from_format_1 = staticmethod(format_1.covariance)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window and self.forgetting:
            raise ValueError("give window or forgetting, not both")
        if not self.forgetting:
            self.window = self.window or DEFAULT_WINDOW

    def update(self, Z: ArrayLike, index: int | None = None) -> None:
        """Take snapshots of shape (time, sensors). `index` numbers the first, to jump a gap.

        A snapshot with a missing value keeps its place in time, and is left out and counted.
        """
        block = snapshots("Z", Z, self._names.get("Z"))
        self._take(Chunk(checks.block_start(index, self.index), block), None, {"Z": Z})

    @property
    def count(self) -> float:
        """The number of snapshots in the mean; with forgetting, the sum of their weights."""
        return self._engine.memory.weight() if self._engine else 0.0

    @property
    def covariance(self) -> Array:
        """Shape (sensors, sensors)."""
        return self._filled().covariance()

    def svd(self) -> Svd:
        """The thin SVD of the matrix whose columns are the snapshots, oldest first.

        So `covariance = U diag(S² / count) U^H`. With forgetting, the columns carry the roots of
        their weights and are not kept, so `Vh` has none. The arrays are read-only.
        """
        views = [part.view() for part in self._filled().svd()]
        for view in views:
            view.flags.writeable = False
        return Svd(*views)

    def check(self, form: Form) -> None:
        check_window(self.window or 1, form.channels)

    def _filled(self) -> Sliding | Fading:
        if self._engine is None or not self.count:
            raise ValueError("there is no snapshot to estimate from: none came, or all are missing")
        return self._engine.memory

    def _new_engine(self, form: Form) -> _CovarianceEngine:
        memory: Sliding | Fading
        if self.forgetting:
            memory = Fading(form.channels, form.dtype, self.forgetting)
        else:
            memory = Sliding(form.channels, form.dtype, self.window or DEFAULT_WINDOW)
        if form.began:
            memory.skip(form.began)
        return _CovarianceEngine(memory)
