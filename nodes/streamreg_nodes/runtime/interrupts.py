"""Ctrl-C ends any command in seconds, even one that is deep in compiled code.

Python runs a signal's handler only between the main thread's bytecodes. So a thread hears of the
signal through a pipe, and ends the process if the orderly way takes too long. Files are safe then,
since their writers have threads of their own.
"""

import os
import select
import signal
import sys
import time
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread, Timer
from typing import Any

from streamreg_nodes.errors import INTERRUPTED

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_SECONDS = 6.0
_AFTER_SECOND_SECONDS = 1.0
_PARTING_SECONDS = 0.5
_FINALISER_SECONDS = 0.05
_SHOW_CURSOR = b"\x1b[?25h"  # which a progress bar hides

only_finishing = Event()
"""Set once the stream has stopped. What remains, such as a plot, may take its time."""
last_acts: list[Callable[[], None]] = []
"""Called from another thread if the process has to be ended by force."""
_raised: list[int] = []
"""The signal that has been raised as a `KeyboardInterrupt`, if any has."""


class _Interrupt(KeyboardInterrupt):
    """Python kills itself on exit if the base class has passed through `exec`, caught or not."""


def catch(handler: Callable[..., object]) -> dict[int, Any]:
    """Handle Ctrl-C, SIGTERM and, but for nohup, a closed terminal. Gives the earlier handlers."""
    ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [number for number in _STOPPING if not (ignored and number == signal.SIGHUP)]
    return {number: signal.signal(number, handler) for number in numbers}


def enforce() -> None:
    """For the main thread of a command's process."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _raise_once)
    signal.signal(signal.SIGTERM, _raise_once)
    sys.unraisablehook = _raise_again
    Thread(target=_end_in_time, args=[reader], daemon=True).start()


@contextmanager
def unwrapped() -> Iterator[None]:
    """Restore a `KeyboardInterrupt` that a library has turned into an error of its own."""
    try:
        yield
    except Exception:
        if _raised:
            raise KeyboardInterrupt from None
        raise


def _raise_once(number: int, _: object) -> None:
    # A second KeyboardInterrupt would break into the cleaning up.
    if not _raised:
        _raised.append(number)
        raise _Interrupt


def _raise_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that lands in a finaliser."""
    if _raised and unraisable.exc_type is _Interrupt:
        Timer(_FINALISER_SECONDS, interrupt_main, [_raised.pop()]).start()
    else:
        sys.__unraisablehook__(unraisable)


def _told_to_stop(reader: int, seconds: float | None) -> bool:
    while select.select([reader], [], [], seconds)[0]:
        if os.read(reader, 1)[0] in _STOPPING:
            return True
    return False


def _end_in_time(reader: int) -> None:
    _told_to_stop(reader, None)
    again = _told_to_stop(reader, _PATIENCE_SECONDS)
    if again or (only_finishing.is_set() and _told_to_stop(reader, None)):
        time.sleep(_AFTER_SECOND_SECONDS)
    # Not in this thread, since even standard error may be blocked.
    (parting := Thread(target=_part, daemon=True)).start()
    parting.join(_PARTING_SECONDS)
    os._exit(INTERRUPTED)


def _part() -> None:
    with suppress(OSError):
        os.write(2, _SHOW_CURSOR if os.isatty(2) else b"")
        os.write(2, b"streamreg: stopped in the middle of a step\n")
    for act in last_acts:
        act()
