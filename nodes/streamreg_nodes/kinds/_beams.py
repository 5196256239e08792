"""What `covariance`, `loading` and `beamformer` share: each is a part of a `Beamformer`."""

from typing import TypeVar

from streamreg.arrays.settings import BeamformerSettings
from streamreg_nodes.graph.node import ConsumerSettings
from streamreg_nodes.kinds._estimator import with_settings

_Keys = TypeVar("_Keys", bound=ConsumerSettings)


def with_beam_settings(own: type[_Keys], *names: str) -> type[_Keys]:
    """A node's own keys, and one for each of these settings of a `Beamformer`."""
    others = [each.name for each in BeamformerSettings.declared() if each.name not in names]
    return with_settings(own, BeamformerSettings, without=others)
