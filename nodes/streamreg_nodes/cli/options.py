"""The options that several commands share."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from streamreg_nodes.dashboard.assets import USUAL_PORT
from streamreg_nodes.errors import INTERRUPTED, Aborted, ConfigError, PipelineError
from streamreg_nodes.runtime import interrupts

Overwrite = Annotated[bool, Option("--overwrite", help="Replace output files that exist.")]
Dashboard = Annotated[bool, Option("--dashboard", help="Show the run on a local web page.")]
DashboardPort = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="PORT", help=f"Implies --dashboard. Usually {USUAL_PORT}."),
]


class TextFormat(StrEnum):
    csv = "csv"
    jsonl = "jsonl"


Format = Annotated[TextFormat, Option(metavar="FORM", help="What to print: csv or jsonl.")]


def text(help: str, metavar: str = "TEXT") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Curve = Annotated[
    Path | None,
    text("Write the last forecast to a .csv file, with a row for each horizon.", "PATH"),
]


@dataclass
class Common:
    """Where samples come from, how to read them, and where results go."""

    source: Annotated[
        str,
        Argument(
            metavar="INPUT",
            help="A file, - for standard input, or a live address: zmq+tcp://, gnuradio+tcp://, "
            "tcp://, tcp+listen://, udp://, serial://, mqtt:// or mqtts://.",
        ),
    ]
    later_files: Annotated[
        list[str] | None,
        Argument(metavar="MORE", help="Files that continue the record, in order."),
    ] = None
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .csv, .jsonl, .npy, .parquet, .wav or .srec file, or an mqtt://, "
            "gnuradio+tcp:// or zmq+tcp:// address. By default, standard output.",
        ),
    ] = None
    format: Format = TextFormat.csv
    overwrite: Overwrite = False
    quiet: Annotated[bool, Option("--quiet", "-q", help="No progress bar or summary.")] = False
    plot: Annotated[Path | None, text("Draw the run in a .html, .png, .svg or .pdf.", "PATH")] = (
        None
    )
    dashboard: Dashboard = False
    dashboard_port: DashboardPort = None
    columns: Annotated[str | None, text("Which to read, like a,b or 2-5.", "LIST")] = None
    by: Annotated[str | None, text("The column that names the series.", "COLUMN")] = None
    variable: Annotated[str | None, text("Which array or sheet of the file.", "NAME")] = None
    missing: Annotated[str | None, text("What marks no reading, like -999,ERR.", "VALUES")] = None
    sample_rate: Annotated[str | None, text("The rate, like 1MHz or 1/15min.", "RATE")] = None
    shift: Annotated[str | None, text("Move this frequency to zero first.", "FREQUENCY")] = None
    decimate: Annotated[int | None, text("Filter, and keep every Nth sample.", "N")] = None
    dtype: Annotated[str | None, text("Read raw samples: cf32, ci16, cu8, rf32...", "TYPE")] = None
    channels: Annotated[int | None, text("How many are interleaved in raw samples.", "N")] = None
    iq: Annotated[bool | None, Option("--iq/--no-iq", help="Pair columns as I and Q.")] = None
    time: Annotated[str | None, text("The time column, or none.", "COLUMN")] = None
    time_unit: Annotated[str | None, text("The unit of times: s, ms, h, d...", "UNIT")] = None
    timezone: Annotated[str | None, text("Of local dates, like Europe/Berlin.", "NAME")] = None
    uneven: Annotated[bool, Option("--uneven", help="Keep each row's own time.")] = False
    date_order: Annotated[str | None, text("How dates run: dmy, mdy or ymd.", "ORDER")] = None
    separator: Annotated[str | None, text("Between cells: a character, tab or space.", "CHAR")] = (
        None
    )
    decimal: Annotated[str | None, text("The decimal mark: . or ,", "CHAR")] = None
    header: Annotated[int | None, text("The line that names the columns, or 0.", "LINE")] = None
    empty_lines: Annotated[str | None, text("In one column: missing or skip.", "WHAT")] = None
    pace: Annotated[str | None, text("Replay a file: realtime, or N times that.", "SPEED")] = None
    latency: Annotated[float | None, text("Live: the longest wait for a block.", "SECONDS")] = None
    duration: Annotated[str | None, text("Live: stop after so long, like 10min.", "SPAN")] = None
    timeout: Annotated[float | None, text("Live: stop after such a silence.", "SECONDS")] = None
    sensors: Annotated[int | None, text("Live: wait until so many sensors are heard.", "N")] = None


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        with interrupts.unwrapped():
            yield
    except BrokenPipeError:
        # The reader has seen enough. Python flushes once more on exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Aborted, KeyboardInterrupt):
        raise typer.Exit(INTERRUPTED) from None
    except (PipelineError, ValueError, OSError) as error:
        print(f"streamreg: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None


def with_common(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `Common`, by the options that make one."""

    def run(**given: Any) -> None:
        common = Common(**{field.name: given.pop(field.name) for field in fields(Common)})
        with plain_errors():
            command(common, **given)

    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = [*own, *inspect.signature(Common).parameters.values()]
    run.__name__ = command.__name__
    run.__doc__ = command.__doc__
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    vars(run)["__signature__"] = signature
    return run
