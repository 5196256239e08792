"""A progress bar for work that takes long, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

_DELAY_SECONDS = 0.7


@contextmanager
def progress(title: str, total: int | None, hidden: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of rows done."""
    if hidden or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[rows]}"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=total, rows="")
    delay = Timer(_DELAY_SECONDS, bar.start)
    delay.start()
    try:
        yield lambda rows: bar.update(task, completed=rows, rows=f"{rows:,} rows")
    finally:
        delay.cancel()
        delay.join()
        bar.stop()
