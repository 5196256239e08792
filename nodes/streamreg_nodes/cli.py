"""The `streamreg` command. Each command imports what it needs, so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamreg_nodes.commands.options import Overwrite, TextFormat, plain_errors
from streamreg_nodes.commands.quick import COMMANDS

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Config = Annotated[Path, typer.Argument(help="The pipeline, as a TOML file.", show_default=False)]


@app.callback()
def _main() -> None:
    """Streaming regularized least squares that picks its own λ."""
    # Nodes share the cores, and BLAS threads that compete for them slow every node down.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, os.environ.get("OMP_NUM_THREADS", "1"))


for _command in COMMANDS:
    app.command()(_command)


@app.command()
def demo() -> None:
    """Run a simulated radio channel and radar, and compare with least squares."""
    from streamreg_nodes.demo import run_demo

    with plain_errors():
        raise typer.Exit(run_demo())


@app.command()
def run(file: Config, overwrite: Overwrite = False) -> None:
    """Check a pipeline, and run it until every stream has ended."""
    from streamreg_nodes import config
    from streamreg_nodes.runtime import supervisor

    with plain_errors():
        raise typer.Exit(supervisor.run(config.load(file), overwrite))


@app.command()
def node(
    file: Config,
    name: Annotated[str, typer.Argument(help="The node to run.")],
    overwrite: Overwrite = False,
) -> None:
    """Run one node of a pipeline. The others may start earlier or later."""
    from streamreg_nodes import check, config
    from streamreg_nodes.runtime import runner, worker

    with plain_errors():
        graph = config.load(file)
        graph.require(name)
        graph.order()
        check.check_places(graph, [name], overwrite)
        raise typer.Exit(worker.run_nodes(graph, [name], overwrite, runner.Signals()))


@app.command()
def tap(
    source: Annotated[
        str, typer.Argument(help="A publisher's address, or a pipeline's TOML file.")
    ],
    name: Annotated[
        str | None, typer.Argument(help="The publish node, if the file has several.")
    ] = None,
    format: Annotated[TextFormat, typer.Option(help="The form of the output.")] = TextFormat.csv,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Fail after this many silent seconds.")
    ] = None,
) -> None:
    """Print what a publish node sends, until its stream ends."""
    from streamreg.io.writers import WRITERS
    from streamreg_nodes.subscriber import Subscriber

    with plain_errors():
        subscriber = (
            Subscriber(source.removeprefix("zmq+"), timeout)
            if "://" in source
            else Subscriber.from_config(source, name, timeout)
        )
        with subscriber:
            writer = None
            for message in subscriber:
                layout, told = message.stream.layout(), message.stream.description()
                writer = writer or WRITERS[f".{format}"](sys.stdout.buffer, layout, 0, told)
                writer.write(message.arrays)
        print(f"{subscriber.received} rows received, {subscriber.missed} missed", file=sys.stderr)
