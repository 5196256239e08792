"""A target's amplitude in noise of unknown colour."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from streamreg import _checks, _state
from streamreg._types import Array, State
from streamreg.covariance import snapshots
from streamreg.selection.loading import RULES, Beam, design_beam
from streamreg.status import Status
from streamreg.training import HoppedCovariance


def steering_vector(values: ArrayLike) -> Array:
    steering = np.array(_checks.finite("steering", values))
    if steering.ndim != 1 or not steering.any():
        raise ValueError("steering must be a vector with one entry for each sensor, not all zero")
    return steering


def beam_output(weights: Array, block: Array) -> Array:
    """`weights^H y` for each snapshot y, and NaN where y has a missing value."""
    if not _checks.all_present(block):
        block = np.where(_checks.present(block), block, np.nan)
    output: Array = np.einsum("...i,...i->...", block, weights.conj())
    return output


class Beamformer:
    """Minimum-variance weights from training snapshots, with a diagonal loading chosen from them.

    With `Q̂ = mean(z z^H) + λ I` over the window, `weights = Q̂⁻¹ a / (a^H Q̂⁻¹ a)`. The training
    snapshots should hold the noise and interference but not the target.

    Parameters
    ----------
    steering
        The target's response `a`, one entry for each sensor.
    window
        The number of training snapshots in use.
    loading
        λ, or the rule that picks it: "loo", "ml", or "auto", which is "loo".
    hop
        The weights are those of the last training index where `(index + 1) % hop == 0`. They are
        computed only when read.
    """

    def __init__(
        self, steering: ArrayLike, window: int = 128, loading: float | str = "auto", hop: int = 1
    ) -> None:
        self.steering = steering_vector(steering)
        self.rule = _checks.number_or_rule("loading", loading, RULES)
        self._training = HoppedCovariance(window, hop)
        self.window, self.hop = self._training.window, self._training.hop
        self._beam: tuple[int, Beam] | None = None

    def _checked(self, name: str, values: ArrayLike) -> Array:
        block = snapshots(name, values)
        if len(block) and block.shape[1] != len(self.steering):
            raise ValueError(
                f"{name} has {block.shape[1]} sensors, but steering has {len(self.steering)}"
            )
        return block.reshape(len(block), len(self.steering))

    def train(self, Z: ArrayLike, index: int | None = None) -> None:
        """Take snapshots of shape (time, sensors). `index` numbers the first, to jump a gap."""
        self._training.update(self._checked("Z", Z), index)

    def _current(self) -> Beam:
        settled = self._training.settled
        if self._beam is None or self._beam[0] != settled:
            if (status := self._training.status()) & Status.EMPTY:
                raise ValueError(
                    f"no weights yet: train on at least one hop ({self.hop}) of snapshots "
                    "that are not missing"
                )
            beam = design_beam(self._training.svd(), self.steering, self.rule)
            beam.weights.flags.writeable = False
            self._beam = settled, beam._replace(status=beam.status | status)
        return self._beam[1]

    @property
    def weights(self) -> Array:
        return self._current().weights

    @property
    def loading(self) -> float:
        """The λ of `weights`."""
        return self._current().loading

    @property
    def status(self) -> Status:
        status = self._training.status()
        return status if status & Status.EMPTY else self._current().status

    @property
    def missing(self) -> int:
        """How many training snapshots had a missing value or were jumped over."""
        return self._training.missing

    def estimate(self, Y: ArrayLike) -> Array:
        """The target's amplitude `weights^H y` in each snapshot; NaN where one is missing."""
        output = beam_output(self.weights, self._checked("Y", Y))
        return output[0] if np.ndim(Y) == 1 and len(output) else output

    def get_state(self) -> State:
        """Everything needed to continue, as data that JSON or msgpack can hold."""
        settings = {
            "steering": self.steering,
            "window": self.window,
            "loading": self.rule,
            "hop": self.hop,
        }
        return _state.pack(
            "Beamformer", {"settings": settings, "training": self._training.get_state()}
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The beamformer that `get_state` described. It continues identically."""
        state = _state.unpack("Beamformer", state)
        restored = cls(**state["settings"])
        restored._training.set_state(state["training"])
        return restored
