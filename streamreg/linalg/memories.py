"""Two ways to remember snapshots: a sliding window, and exponential forgetting."""

import numpy as np

from streamreg.core import checks
from streamreg.core.rings import RecentRows
from streamreg.core.types import Array, State
from streamreg.linalg.eigen import eigen
from streamreg.linalg.gram import SlidingGram, add_gram, hermitian, lower_gram
from streamreg.linalg.svd import Svd, decompose
from streamreg.linalg.thin_svd import ThinSvd

_MOST_STEPS = 2  # more new snapshots than this are factored faster all at once
_BATCH = 256  # snapshots that fade into the total together, at least


class _Memory:
    """Stored rows, and their thin SVD while they are fewer than the sensors."""

    def __init__(self, rows: RecentRows) -> None:
        self.rows = rows
        self._thin: ThinSvd | None = None
        self._thin_stop = 0

    def _thin_svd(self, window: int, fade: float = 1.0) -> Svd:
        rows = self.rows
        stop = self.rows.stop
        if stop - self._thin_stop > _MOST_STEPS:
            self._thin = None
        for index in range(self._thin_stop, stop):
            if self._thin is None:
                break
            drop = index >= window and bool(rows.present(index - window, stop)[0])
            self._thin.scale(fade)
            if not (
                rows.present(index, stop)[0] and self._thin.step(rows.rows(index, stop)[0], drop)
            ):
                self._thin = None
        if self._thin is None:
            start = max(stop - window, 0)
            weighted = rows.rows(start, stop) * fade ** np.arange(stop - start)[::-1, None]
            self._thin = ThinSvd(decompose(weighted[rows.present(start, stop)].T))
        self._thin_stop = stop
        return self._thin.svd

    def get_state(self) -> State:
        thin = self._thin and self._thin.get_state()
        return {"rows": self.rows.get_state(), "thin": thin, "thin_stop": self._thin_stop}

    def set_state(self, state: State) -> None:
        self.rows.set_state(state["rows"])
        self._thin = state["thin"] and ThinSvd(**state["thin"])
        self._thin_stop = state["thin_stop"]


class Sliding(_Memory):
    def __init__(self, width: int, dtype: np.dtype, window: int) -> None:
        super().__init__(RecentRows(width, dtype, window + max(window // 2, _MOST_STEPS)))
        self._window = window
        self._gram = SlidingGram(self.rows, window)
        self.append = self.rows.append
        self.skip = self.rows.skip

    def span(self) -> tuple[int, int]:
        """Where the window starts and stops."""
        return max(self.rows.stop - self._window, 0), self.rows.stop

    def weight(self) -> float:
        return float(np.count_nonzero(self.rows.present(*self.span())))

    def covariance(self) -> Array:
        return hermitian(self._gram.lower(), 1 / self.weight())

    def svd(self) -> Svd:
        if min(self._window, self.rows.stop) < self.rows.width:
            return self._thin_svd(self._window)
        self._thin = None
        snapshots = self.rows.usable(*self.span())
        gram = hermitian(self._gram.lower(), 1.0)
        return decompose(snapshots.T, min(snapshots.shape), gram)

    def get_state(self) -> State:
        return {**super().get_state(), "gram": self._gram.get_state()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if state["gram"]:
            self._gram.set_state(state["gram"])


class Fading(_Memory):
    """Weights are relative to the newest snapshot present, so that no gap can underflow them."""

    def __init__(self, width: int, dtype: np.dtype, forgetting: float) -> None:
        super().__init__(RecentRows(width, dtype, max(width, _BATCH)))
        self._forgetting = forgetting
        self._total = np.zeros((0, 0), dtype, order="F")
        self._weight = 0.0
        self._folded = 0
        self._newest = 0

    def append(self, block: Array) -> int:
        missing = 0
        for at in range(0, len(block), self.rows.reach):
            piece = block[at : at + self.rows.reach]
            if self.rows.stop + len(piece) - self._folded > self.rows.reach:
                self._fold()
            missing += self.rows.append(piece)
        return missing

    def skip(self, count: int) -> None:
        self._fold()
        self.rows.skip(count)
        self._folded = self.rows.stop

    def _waiting(self) -> tuple[Array, float, int]:
        """Weights for the rows not yet in the total, the total's own, and the new reference."""
        indices = self._folded + np.flatnonzero(self.rows.present(self._folded, self.rows.stop))
        newest = int(indices[-1]) if len(indices) else self._newest
        return (
            self._forgetting ** (newest - indices),
            self._forgetting ** (newest - self._newest),
            newest,
        )

    def _fold(self) -> None:
        weights, fade, self._newest = self._waiting()
        block = self.rows.usable(self._folded, self.rows.stop) * weights[:, None] ** 0.5
        self._total = add_gram(self._total, block, fade=fade) if self._weight else lower_gram(block)
        self._weight = fade * self._weight + weights.sum()
        self._folded = self.rows.stop

    def weight(self) -> float:
        weights, fade, _ = self._waiting()
        return float(fade * self._weight + weights.sum())

    def covariance(self) -> Array:
        self._fold()
        return hermitian(self._total, 1 / self._weight)

    def svd(self) -> Svd:
        stop = self.rows.stop
        width = self.rows.width
        if stop < width and self.rows.present(stop - 1, stop)[0]:
            left, singular, _ = self._thin_svd(width, self._forgetting**0.5)
        else:
            self._fold()
            values, rows = eigen(hermitian(self._total, 1.0))
            self._thin = None
            left = rows.T
            singular = np.sqrt(values)
        return Svd(left, singular, np.empty((len(singular), 0), self.rows.dtype))

    def get_state(self) -> State:
        sums = {"total": self._total, "weight": self._weight, "folded": self._folded}
        return {**super().get_state(), **sums, "newest": self._newest}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._total = np.asfortranarray(state["total"])
        self._weight = float(state["weight"])
        stop = self.rows.stop
        oldest = max(stop - self.rows.reach, 0)
        self._folded = checks.whole("folded", state["folded"], oldest, stop)
        self._newest = checks.whole("newest", state["newest"], 0, self._folded)
        whole = self._total.shape == (self.rows.width,) * 2 and self._total.dtype == self.rows.dtype
        if not (self._weight == 0 or (self._weight > 0 and whole)):
            raise ValueError("its covariance does not fit its snapshots")
