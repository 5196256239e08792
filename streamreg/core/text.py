"""Results in a few readable lines."""

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core.status import Status


def flag_names(status: ArrayLike) -> list[str]:
    """The flags that are set anywhere, in words."""
    bits = Status(int(np.bitwise_or.reduce(np.ravel(status), initial=0)))
    return [str(flag.name).lower().replace("_", " ") for flag in bits]


def numbers(values: ArrayLike) -> str:
    """To five digits, and only the ends of a long array."""
    brief = "{:.5g}".format
    return np.array2string(
        np.asarray(values),
        80,
        threshold=8,
        edgeitems=2,
        separator=", ",
        formatter={"float_kind": brief, "complex_kind": brief},
    )


def listing(heading: str, lines: dict[str, str]) -> str:
    width = max(map(len, lines)) + 2
    indent = "\n" + " " * (width + 2)
    rows = (f"  {name:<{width}}" + text.replace("\n", indent) for name, text in lines.items())
    return "\n".join([heading, *rows])
