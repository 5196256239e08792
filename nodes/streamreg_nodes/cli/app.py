"""The `streamreg` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import math
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from streamreg_nodes.cli.compile import compile_ahead
from streamreg_nodes.cli.options import (
    Dashboard,
    DashboardPort,
    Format,
    Overwrite,
    TextFormat,
    plain_errors,
)
from streamreg_nodes.cli.quick import COMMANDS
from streamreg_nodes.cli.report import report
from streamreg_nodes.errors import INTERRUPTED, ConfigError
from streamreg_nodes.runtime import allocators, interrupts


class _Program(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        interrupts.enforce()
        try:
            with interrupts.unwrapped():
                return super().__call__(*arguments, **options)
        except KeyboardInterrupt:
            raise SystemExit(INTERRUPTED) from None


app = _Program(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Config = Annotated[Path, typer.Argument(help="The pipeline, as a TOML file.", show_default=False)]
Fresh = Annotated[
    bool, typer.Option("--fresh", help="Start again; an interrupted run's outputs are renamed.")
]
State = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Where checkpoints are kept, if not in FILE.state."),
]


@app.callback()
def _main() -> None:
    """Streaming regularized least squares that picks its own λ."""
    # Nodes share the cores, and BLAS threads that compete for them slow every node down.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, os.environ.get("OMP_NUM_THREADS", "1"))
    allocators.share_between_threads()
    # Searching numba's many objects for garbage, above all on exit, is a third of a short run.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


for _command in (*COMMANDS, report):
    app.command()(_command)
app.command("compile")(compile_ahead)


@app.command()
def demo(dashboard: Dashboard = False, dashboard_port: DashboardPort = None) -> None:
    """Run a simulated radio channel and radar, and compare with least squares."""
    from streamreg_nodes.cli.demo import run_demo

    with plain_errors():
        raise typer.Exit(run_demo(dashboard, dashboard_port))


@app.command()
def examples(
    folder: Annotated[Path, typer.Argument(help="Where to put them.")] = Path(),
) -> None:
    """Write the simulated recordings that the manual's examples read. No file is replaced."""
    from streamreg_nodes.cli.examples import write_inputs

    with plain_errors():
        write_inputs(folder)


@app.command()
def run(
    file: Config,
    overwrite: Overwrite = False,
    fresh: Fresh = False,
    state: State = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the nodes on this Dask cluster.")
    ] = None,
    metrics: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=1, max=65535, help="Serve Prometheus metrics on loopback."
        ),
    ] = None,
    dashboard: Dashboard = False,
    dashboard_port: DashboardPort = None,
) -> None:
    """Check a pipeline, and run it until every stream has ended. An interrupted run resumes."""
    from streamreg_nodes.dashboard.watching import run_watched
    from streamreg_nodes.graph import config
    from streamreg_nodes.runtime import supervisor

    with plain_errors():
        graph = config.load(file)
        if scheduler and (dashboard or dashboard_port is not None):
            raise ConfigError("--dashboard shows only nodes on this machine, so not --scheduler")
        start = partial(supervisor.run, graph, overwrite, fresh, state, scheduler, metrics)
        raise typer.Exit(run_watched(start, graph, dashboard, dashboard_port))


@app.command()
def node(
    file: Config,
    name: Annotated[str, typer.Argument(help="The node to run.")],
    overwrite: Overwrite = False,
    fresh: Fresh = False,
    state: State = None,
) -> None:
    """Run one node of a pipeline. The others may start earlier or later."""
    from streamreg_nodes.graph import config
    from streamreg_nodes.runtime.by_hand import run_node

    with plain_errors():
        raise typer.Exit(run_node(config.load(file), name, overwrite, fresh, state))


@app.command()
def status(
    file: Config,
    state: State = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    prometheus: Annotated[
        bool, typer.Option("--prometheus", help="Print Prometheus text.")
    ] = False,
) -> None:
    """Show each node's health. Exits 1 if any is down."""
    from streamreg_nodes.graph import config
    from streamreg_nodes.state.overview import show

    form = "json" if json else "prometheus" if prometheus else "table"
    with plain_errors():
        raise typer.Exit(show(config.load(file), state, form))


@app.command()
def keygen(
    folder: Annotated[Path, typer.Argument(help="Where to put the keys.")],
    names: Annotated[list[str], typer.Argument(help="Nodes and viewers that need a key each.")],
) -> None:
    """Make key pairs, for links between hosts."""
    from streamreg_nodes.graph import keys

    with plain_errors():
        keys.generate(folder, names)
        print(f"NAME.key in {folder} is for every host; NAME.key_secret is for that node's alone.")


@app.command()
def tap(
    source: Annotated[
        str, typer.Argument(help="A publisher's address, or a pipeline's TOML file.")
    ],
    name: Annotated[
        str | None, typer.Argument(help="The publish node, if the file has several.")
    ] = None,
    format: Format = TextFormat.csv,
    timeout: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Fail after this many silent seconds."),
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the allowed keys to use.")
    ] = None,
    max_age: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Skip ahead when this far behind; inf for never."),
    ] = 2.0,
) -> None:
    """Print what a publish node sends, until its stream ends."""
    from streamreg_nodes.cli.tap import print_messages
    from streamreg_nodes.sockets.subscriber import Subscriber

    limit = None if max_age == math.inf else max_age
    with plain_errors():
        if "://" in source:
            subscriber = Subscriber(source.removeprefix("zmq+"), timeout, max_age=limit)
        else:
            subscriber = Subscriber.from_config(source, name, timeout, key, limit)
        with subscriber:
            print_messages(subscriber, format)
