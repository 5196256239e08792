"""Storing results on another thread, while the next ones are computed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Condition
from typing import Generic, TypeVar

_WAITING_BYTES = 2**21
_ITEM_BYTES = 2**12  # that an item costs, however small

_Item = TypeVar("_Item")


class Background(Generic[_Item]):
    """Calls `store` with the items in order, as soon as it can.

    Those that had to wait go in one call, so its fixed cost never limits a stream of small ones.
    What it raises is raised again by every later `put` and `wait`.
    """

    def __init__(self, store: Callable[[list[_Item]], None]) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1)
        self._changed = Condition()
        self._waiting: list[_Item] = []
        self._bytes = 0
        self._busy = False
        self._failure: BaseException | None = None

    def put(self, item: _Item, size: int) -> None:
        with self._changed:
            self._until(lambda: self._bytes < _WAITING_BYTES)
            self._waiting.append(item)
            self._bytes += size + _ITEM_BYTES
            if not self._busy:
                self._thread.submit(self._work)
                self._busy = True

    def wait(self) -> None:
        with self._changed:
            self._until(lambda: not self._busy)

    def _until(self, condition: Callable[[], bool]) -> None:
        self._changed.wait_for(lambda: self._failure or condition())
        if self._failure:
            raise self._failure

    def _work(self) -> None:
        try:
            while items := self._take():
                self._store(items)
        except BaseException as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    def _take(self) -> list[_Item]:
        with self._changed:
            items = self._waiting
            self._waiting = []
            self._bytes = 0
            self._busy = bool(items)
            self._changed.notify_all()
            return items
