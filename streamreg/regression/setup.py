"""The settings of streaming regression for a known number of columns, and the arrays they need."""

from typing import NamedTuple

import numpy as np

from streamreg._simd import WIDTH
from streamreg.core.error_bars import WIDENING
from streamreg.core.model import Prior
from streamreg.core.outliers import GATE_SIZE, patience_for
from streamreg.core.types import Array
from streamreg.linalg.padded import padded
from streamreg.regression import memory as layout
from streamreg.regression.colour import COLOURED_RULES
from streamreg.regression.memory import NEVER, SCALES, Memory, Output
from streamreg.regression.unequal import LAW
from streamreg.selection.penalty import auto_prior, search_memory
from streamreg.selection.rules import Rule

_FADED_LENGTHS = 5  # a fading memory stores rows until their weight is below 1%
_MOST_FADED_ROWS = 2**14
_COLOURS_A_WINDOW = 4  # each measurement takes a pass over the window
_SELECTIONS = {"auto": layout.BY_LIKELIHOOD, "ml": layout.BY_LIKELIHOOD, "bayes": layout.AVERAGED}


class Setup(NamedTuple):
    prior: Prior
    rule: Rule
    lengths: tuple[int, ...]
    """Of the competing windows, longest first. For a fading memory, its total weight."""
    periods: tuple[int, ...]
    """Rows between re-selections of λ, for each window."""
    rest: int
    """What multiplies the period of a window while it is not in use."""
    fade: float
    hop: int
    standardize: bool
    error_bars: bool
    coloured: bool
    rejects: bool

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.prior.lead + self.prior.columns

    def output(self, dtype: np.dtype, rows: int, targets: int) -> Output:
        shape = (rows, targets)
        n = self.prior.columns
        bars = shape if self.error_bars else (0, 0)
        return Output(
            amplitudes=np.empty((*shape, n), dtype),
            intercept=np.empty(shape, dtype),
            prediction=np.empty(shape, dtype),
            penalty=np.empty(shape),
            status=np.empty(shape, np.int64),
            window=np.empty(shape, np.int64),
            amplitude_std=np.empty((*bars, n)),
            prediction_std=np.empty(bars),
            noise_variance=np.empty(bars),
        )

    def empty_memory(self, dtype: np.dtype, places: list[int], began: int) -> Memory:
        prior = self.prior
        size = self.size
        by_rule = isinstance(self.rule.penalty, str)
        windows = self._windows()
        count = len(windows)
        by_fit = (count, len(places))
        by_factor = by_fit if by_rule else (count, 1)
        width = size + len(places)
        ridge_width = size + 1 if by_rule else width
        ring = 1 << int(windows["reach"][0]).bit_length()

        progress = _records(layout.PROGRESS, 1, index=began)
        progress["last_left_out"] = progress["last_rejected"] = -NEVER // 2
        targets = _records(layout.TARGET, len(places), place=places, review_at=NEVER)
        for field in ("changed_at", "shifted_at", "unrest_at"):
            targets[field] = -NEVER // 2
        fits = _records(layout.FIT, by_fit, stamp=-1, spread=np.nan, quietness=1, colour=1)
        fits["doubt"] = 1
        fits["penalty"] = 0 if by_rule else self.rule.penalty
        columns = np.zeros((count, SCALES + 1, width))
        columns[:, SCALES, prior.free : size] = 1
        unknowns = padded(dtype, *by_fit, size)
        unknowns[..., :size] = np.nan
        axes = padded(dtype, 0 if prior.basis is None else prior.columns, size)
        axes[:, :size] = prior.readout() if len(axes) else 0
        return Memory(
            progress=progress,
            targets=targets,
            windows=windows,
            rows=np.zeros((ring, width), dtype),
            weights=np.zeros(ring),
            plain=padded(dtype, count, size, width),
            columns=columns,
            fits=fits,
            unknowns=unknowns,
            errors=np.zeros((*by_fit, layout.RECORD if count > 1 else 0)),
            inflation=np.ones((*by_fit, prior.columns)),
            factors=_records(layout.FACTOR, by_factor, made=-1),
            ridge=padded(dtype, *by_factor, size, ridge_width),
            ridge_columns=np.zeros((*by_factor, layout.HELD + 1, ridge_width)),
            variances=np.zeros((*by_factor, size + len(axes))),
            gates=np.zeros((len(places), GATE_SIZE)),
            references=padded(dtype, len(places), size),
            amounts=np.zeros((len(places), layout.AMOUNTS), dtype),
            laws=_records(LAW, by_fit),
            screen_laws=_records(LAW, len(places)),
            plan=self._plan(dtype.kind != "c", began),
            axes=axes,
            widening=WIDENING[dtype.kind != "c"],
            singular=np.zeros((count, prior.penalised)),
            power=np.zeros((count, prior.penalised + 1, len(places))),
            samples=np.zeros(count),
            table=padded(dtype, size, width),
            square=padded(dtype, size + WIDTH, width),
            spare=padded(dtype, 3, width),
            reals=padded(np.dtype(float), 2, width),
            search=search_memory(prior.penalised, len(places)),
            flags=np.zeros(len(places), np.int64),
        )

    def _plan(self, real: bool, began: int) -> Array:
        penalty = self.rule.penalty
        by_rule = isinstance(penalty, str)
        sparse = len(self.lengths) == 1 and self.hop > max(self.size // 2, 4)
        reads_plain = self.standardize or sparse or self.coloured or self.rejects
        return _records(
            layout.PLAN,
            1,
            real=real,
            lead=self.prior.lead,
            free=self.prior.free,
            standardize=self.standardize,
            selection=_SELECTIONS.get(str(penalty), layout.BY_CALLER) if by_rule else layout.FIXED,
            prior=auto_prior(real) if penalty == "auto" else 0,
            own=by_rule,
            hop=self.hop,
            sparse=sparse,
            corrects=by_rule and self.periods == (1,) and not self.error_bars,
            suspends=not by_rule and self.fade == 1 and not reads_plain,
            rest=self.rest,
            fade=self.fade,
            bars=self.error_bars,
            known_noise=self.rule.noise_variance or 0,
            coloured=self.coloured,
            colours_penalty=self.coloured and penalty in COLOURED_RULES,
            rejects=self.rejects,
            patience=patience_for(self.lengths[-1]),
            began=began,
        )

    def _windows(self) -> Array:
        reach = np.array(self.lengths)
        if self.fade < 1:
            reach[0] = min(_FADED_LENGTHS * self.lengths[0], _MOST_FADED_ROWS)
        every = np.array(1 if self.rule.penalty == "bayes" else self.periods)
        return _records(
            layout.WINDOW,
            len(reach),
            length=self.lengths,
            reach=reach,
            every=every,
            colour_every=every * np.maximum(reach // _COLOURS_A_WINDOW // every, 1),
            measured=-1,
        )


def _records(kind: np.dtype, shape: int | tuple[int, ...], **fields: object) -> Array:
    """With 0 in the other fields."""
    records = np.zeros(shape, kind)
    for name, value in fields.items():
        records[name] = value
    return records
