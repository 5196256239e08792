"""Write the reference in docs/commands.md from the commands' own help. A test compares the two."""

import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from typer.main import get_command

from streamreg_nodes.cli.app import app
from streamreg_nodes.cli.options import Common

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"
_OPENING, _CLOSING = "<!-- from tools/command_reference.py -->", "<!-- end of the reference -->"
_COMMON = {field.name for field in fields(Common)}


def _marked(text: str) -> str:
    """On one line, with options and addresses as code."""
    return re.sub(r"--[a-z-]+|[a-z+]+://", r"`\g<0>`", " ".join(text.split()))


def _spelling(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        value += "..." if parameter.nargs < 0 else ""
        return value if parameter.required else f"[{value}]"
    names = ", ".join(parameter.opts + parameter.secondary_opts)
    return names if parameter.is_flag else f"{names} {value}"


def _table(parameters: list[Any]) -> Iterator[str]:
    yield from ("", "| Argument | Meaning | Default |", "|---|---|---|") if parameters else ()
    for parameter in parameters:
        default = "on" if parameter.default is True else parameter.default or ""
        if isinstance(shown := getattr(parameter, "show_default", None), str):
            default = shown
        default = "required" if parameter.required else default
        yield f"| `{_spelling(parameter)}` | {_marked(parameter.help)} | {default} |"


def _reference() -> Iterator[str]:
    commands = get_command(app).commands
    for name, command in commands.items():
        own = command.params
        usage = [name, *(_spelling(p) for p in own if p.param_type_name == "argument")]
        yield from ("", f"### `streamreg {' '.join(usage)}`", "", _marked(command.help))
        if {parameter.name for parameter in own} >= _COMMON:
            own = [parameter for parameter in own if parameter.name not in _COMMON]
            yield "It takes the [common options](#common-options)."
        yield from _table(own)
    yield from ("", "### Common options")
    yield from _table(commands["record"].params)


def updated(page: str) -> str:
    before, after = re.split(f"{_OPENING}.*{_CLOSING}", page, flags=re.S)
    return "\n".join([before + _OPENING, *_reference(), "", _CLOSING + after])


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
