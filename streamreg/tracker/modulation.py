"""The shape of tones that are multiplied by slow, known factors, such as the tides' nodal ones."""

from collections.abc import Callable

from streamreg.core.types import Array, Floats
from streamreg.tracker.shapes import Shape


class Modulation(Shape):
    invariant = False

    def __init__(self, factors: Callable[[Floats], Array]) -> None:
        """`factors` takes any times to a complex array (tones, times)."""
        self.modulation = factors
