"""What nodes say on standard error."""

import logging
import sys
import time

_BURST = 5
_QUIET_SECONDS = 60.0
_log = logging.getLogger("streamreg")


class Throttle(logging.Filter):
    """Lets a few warnings of one kind through a minute, and then says how many it held back."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        # "%s" passes on lines of a report, each of which is new.
        if record.levelno != logging.WARNING or record.msg == "%s":
            return True
        kind = (record.pathname, record.lineno)
        now = time.monotonic()
        began, count = self._kinds.get(kind, (now, 0))
        if now - began > _QUIET_SECONDS:
            if count > _BURST:
                record.msg = f"{record.msg} (and {count - _BURST:,} more like this)"
            began = now
            count = 0
        self._kinds[kind] = began, count + 1
        return count < _BURST


def configure() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(Throttle())
    logging.basicConfig(format="streamreg: %(message)s", handlers=[handler])


class CompileNotice:
    """Says once that the wait is for numba, in a process that has loaded it."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._installed = False
        self._said = False

    def install(self) -> None:
        if self._installed or "streamreg._simd.jit" not in sys.modules:
            return
        self._installed = True
        from streamreg._simd.jit import on_compile

        on_compile(self._say)

    def _say(self) -> None:
        if not self._said:
            self._said = True
            _log.warning(
                "compiling kernels for %s; later runs start at once", ", ".join(self._names)
            )
