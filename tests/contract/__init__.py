"""The estimators that the contract suite tries: each module here lists some in `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules

import numpy as np

LENGTH = 300


def update(estimator, rows, **options):
    return estimator.update(rows, **options)


@dataclass(frozen=True)
class Case:
    make: Callable
    shape: tuple = ()
    """Of one sample."""
    real: bool = True
    feed: Callable = update
    """From the estimator, some rows and options such as `index`, to `Estimates`."""
    delay: int = 0
    """How many later samples a row may depend on."""

    def rows(self):
        """Tones in noise."""
        rng = np.random.default_rng(7)
        size = LENGTH, *self.shape
        cycles = np.multiply.outer(np.arange(LENGTH), np.full(self.shape, 0.11))
        tones = np.exp(2j * np.pi * (cycles + rng.uniform(size=self.shape)))
        rows = tones + 0.3 * (rng.normal(size=size) + 1j * rng.normal(size=size))
        return rows.real.copy() if self.real else rows


def all_cases():
    modules = [module.name for module in iter_modules(__path__)]
    return {
        f"{module}-{name}": case
        for module in modules
        for name, case in import_module(f"{__name__}.{module}").CASES.items()
    }


def edits(state, path=()):
    """Copies of a state with one field changed or left out, each with that field's path."""
    if isinstance(state, dict):
        for key, value in state.items():
            yield (*path, key), {name: item for name, item in state.items() if name != key}
            for where, edited in edits(value, (*path, key)):
                yield where, {**state, key: edited}
    elif isinstance(state, list):
        yield path, [*state, 1]
        for place, value in enumerate(state):
            for where, edited in edits(value, (*path, place)):
                yield where, [*state[:place], edited, *state[place + 1 :]]
    else:
        yield from ((path, value) for value in _other_values(state) if value != state)


def _other_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [0 if value else 1, -1 - abs(value), 1000 + abs(value) * 7, "text"]
    if isinstance(value, str) and value:
        # In base64, these change the first number of an array.
        return [("B" if value[0] == "A" else "A") + value[1:], "/" * 8 + value[8:], value[:-4]]
    return [3]
