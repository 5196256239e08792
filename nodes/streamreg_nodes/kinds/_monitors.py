"""A node's running prediction error, and changes in it, by river's metrics and drift detectors.

A monitor only looks on. It is no part of a node's state or output, so after a crash it starts
afresh, and result files are the same with or without it.
"""

import logging
import time
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import PositiveInt

from streamreg.core import checks
from streamreg.core.estimates import Estimates
from streamreg.core.estimator import Estimator
from streamreg.core.status import Status
from streamreg.core.types import Array
from streamreg_nodes.graph.node import ConsumerSettings
from streamreg_nodes.kinds._estimator import EstimatorNode
from streamreg_nodes.wire.messages import Block, Stream

_log = logging.getLogger("streamreg.monitor")
_log.setLevel(logging.INFO)

_SPOT_CHECKS = 32  # that the running error remembers
_SPOT_CHECK_SECONDS = 0.02  # at least, from one to the next
_OF_THE_ERROR_ALONE = ("MAE", "MSE", "RMSE")


class MonitoredSettings(ConsumerSettings):
    """The keys of a node that predicts."""

    metrics: list[Literal["MAE", "MSE", "RMSE", "R2", "MAPE", "SMAPE"]] = []  # noqa: RUF012
    """river's metrics of the predictions, reported on standard error."""
    drift: Literal["ADWIN", "KSWIN", "PageHinkley"] | None = None
    """river's detector, to warn when the prediction error changes."""
    report_every: PositiveInt | None = None
    """Samples between reports of the metrics. There is always one at the end."""


class _ChannelMonitor:
    def __init__(self, settings: MonitoredSettings) -> None:
        from river import drift, metrics

        self.metrics = {name: getattr(metrics, name)() for name in settings.metrics}
        seed = {"seed": 0} if settings.drift == "KSWIN" else {}
        self.detector: Any = settings.drift and getattr(drift, settings.drift)(**seed)
        self.count = self.changes = 0

    def score(self, truth: Array, guess: Array) -> None:
        if truth.dtype.kind == "c" or guess.dtype.kind == "c":
            truth, guess = np.abs(truth - guess), np.zeros(len(truth))
        self.count += len(truth)
        for metric in self.metrics.values():
            for pair in zip(truth.tolist(), guess.tolist(), strict=True):
                metric.update(*pair)

    def changes_among(self, index: Array, truth: Array, guess: Array) -> list[int]:
        # The logarithm frees the detectors from the data's units; a quarter of it has the spread
        # that their default thresholds suit.
        sizes = np.log(np.abs(truth - guess) + 1e-12 * np.abs(truth) + 1e-300) / 4
        found = []
        detector = self.detector
        for at, size in zip(index.tolist(), sizes.tolist(), strict=True) if detector else ():
            detector.update(size)
            if detector.drift_detected:
                found.append(at)
        self.changes += len(found)
        return found


class Monitor:
    """Compares each prediction with the sample that it was for, `horizon` samples on."""

    def __init__(
        self, settings: MonitoredSettings, channels: list[str], real: bool, horizon: int = 0
    ) -> None:
        if not real and (unfit := set(settings.metrics) - set(_OF_THE_ERROR_ALONE)):
            raise ValueError(f"metrics {min(unfit)} is not defined for complex samples")
        self._settings = settings
        self._names = channels or [""]
        self._horizon = horizon
        self._on = bool(settings.metrics or settings.drift)
        self._channels: list[_ChannelMonitor] = []
        none = np.empty((0, len(self._names)))
        self._waiting: tuple[Array, ...] = (np.empty(0, np.int64), none, none.astype(np.int64))
        self._recent = none
        self._stop = 0
        self._sampled: tuple[int, Array] | None = None
        self._square = 0.0
        self._checks = 0
        self._checked_at = 0.0

    def _spot_check(self, start: int, observed: Array, estimates: Estimates) -> None:
        """Score a prediction now and then, which costs next to nothing and so is always on."""
        if self._sampled is None:
            now = time.monotonic()
            resting = self._checks == _SPOT_CHECKS and now - self._checked_at < _SPOT_CHECK_SECONDS
            if resting or not len(estimates) or estimates.prediction is None:
                return
            self._checked_at = now
            guess = estimates.prediction[0].reshape(len(self._names), -1)[:, 0]
            self._sampled = int(estimates.index[0] + self._horizon), guess
        if self._sampled[0] < start + len(observed):
            (index, guess) = self._sampled
            self._sampled = None
            error = guess - observed[max(index - start, 0)]
            if index >= start and checks.all_present(error):
                self._checks = min(self._checks + 1, _SPOT_CHECKS)
                self._square += (
                    np.vdot(error, error).real / len(error) - self._square
                ) / self._checks

    @property
    def running_error(self) -> float | None:
        return float(self._square**0.5) if self._checks else None

    def watch(self, start: int, observed: Array, estimates: Estimates) -> None:
        """Take a block of what is predicted, from index `start`, and the estimates made from it."""
        self._spot_check(start, observed, estimates)
        if not self._on or not len(observed):
            return
        width = len(self._names)
        stop = start + len(observed)
        self._channels = self._channels or [_ChannelMonitor(self._settings) for _ in self._names]
        if len(estimates) and estimates.prediction is not None:
            guesses = estimates.prediction.reshape(len(estimates), width, -1)[..., 0]
            new = (estimates.index + self._horizon, guesses, estimates.status.reshape(-1, width))
            self._waiting = tuple(map(np.concatenate, zip(self._waiting, new, strict=True)))
        # A smoothed value is for a sample that may lie in an earlier block.
        earlier = self._recent if start == self._stop else self._recent[:0]
        samples = np.concatenate([earlier, checks.numbers("input", observed).reshape(-1, width)])
        first = stop - len(samples)
        due = self._waiting[0] < stop
        index, guesses, status = (part[due & (self._waiting[0] >= first)] for part in self._waiting)
        self._waiting = tuple(part[~due] for part in self._waiting)
        for c, (name, channel) in enumerate(zip(self._names, self._channels, strict=True)):
            truth = samples[index - first, c]
            guess = guesses[:, c]
            known = checks.present(truth) & checks.present(guess)
            channel.score(truth[known], guess[known])
            # Errors fall while the window fills, and that is no news.
            known &= status[:, c] & Status.FILLING == 0
            for at in channel.changes_among(index[known], truth[known], guess[known]):
                _log.warning(
                    "%s: the prediction error changed near sample %d", self._title(name), at
                )
        every = self._settings.report_every
        before = self._stop
        self._recent = samples[max(len(samples) + self._horizon, 0) :]
        self._stop = stop
        if every and stop // every > before // every:
            self.report()

    def readings(self) -> dict[str, dict[str, Any]]:
        """By channel: each metric, and how many predictions and changes there have been."""
        return {
            name: {
                **{title: metric.get() for title, metric in channel.metrics.items()},
                "predictions": channel.count,
                **({"changes": channel.changes} if channel.detector else {}),
            }
            for name, channel in zip(self._names, self._channels, strict=False)
        }

    def report(self) -> None:
        for name, readings in self.readings().items():
            figures = ", ".join(f"{title} {_figure(value)}" for title, value in readings.items())
            _log.info("%s: %s", self._title(name), figures)

    def _title(self, channel: str) -> str:
        title = f"{self._settings.kind} of {self._settings.input!r}"
        return f"{title}, channel {channel}" if channel else title


_Settings = TypeVar("_Settings", bound=MonitoredSettings)
_Estimator = TypeVar("_Estimator", bound=Estimator[Any])


class MonitoredNode(EstimatorNode[_Settings, _Estimator]):
    """The node around an estimator that predicts, with a monitor of its errors."""

    def __init__(self, settings: _Settings, inputs: dict[str, Stream]) -> None:
        super().__init__(settings, inputs)
        samples = inputs["input"]
        if samples.uneven and not samples.follows and (settings.metrics or settings.drift):
            raise ValueError("metrics and drift need even times, to have a sample at each forecast")
        assert self.output
        horizon = self.output.details["horizons"][0]
        self.monitor = Monitor(settings, self.output.channels, samples.details["real"], horizon)

    def observed(self, samples: Array) -> Array:
        """What the predictions are for."""
        return samples

    def step(self, port: str, block: Block) -> Iterator[Block]:
        if block.arrays:
            estimates = self.estimate(block.start, block.arrays)
            yield Block(block.stop, estimates.arrays())
            self.monitor.watch(block.start, self.observed(block.arrays["samples"]), estimates)

    def finish(self) -> None:
        self.monitor.report()

    def health(self) -> dict[str, Any]:
        return super().health() | {"error": self.monitor.running_error}


def _figure(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
