"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f'this needs the extra "{extra}": in streamreg\'s folder, pip install ".[{extra}]"'
        ) from None
