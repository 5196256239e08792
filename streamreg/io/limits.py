"""How large an input may be. Each limit is checked before anything of that size is allocated."""

MESSAGE_BYTES = 2**26
MESSAGE_FRAMES = 16
LINE_BYTES = 2**20
CHANNELS = 2**14
WINDOW_BYTES = 2**32
SAMPLE_BYTES = 16
FILLED_GAP = 2**27
"""The most samples that a plain array, which has no index, will hold as NaN for one gap."""


def check(what: str, size: int, limit: int, cure: str = "") -> None:
    if size > limit:
        raise ValueError(f"{what} is {size:,}, and the limit is {limit:,}{cure and '; '}{cure}")


def check_channels(count: int) -> None:
    check("the number of channels", count, CHANNELS, "time must be the first axis")


def block_rows(wanted: int, channels: int) -> int:
    """As many of the wanted rows as fit in one message."""
    return min(wanted, MESSAGE_BYTES // (SAMPLE_BYTES * max(channels, 1)))
