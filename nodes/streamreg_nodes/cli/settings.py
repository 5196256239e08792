"""A command's options, made from its estimator's settings."""

import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamreg.core.settings import Flag, SampleCount, Setting, Settings

if TYPE_CHECKING:
    from streamreg_nodes.cli.job import Job

_Command = Callable[..., None]


class Given:
    """The options that stand for settings, as they were typed."""

    def __init__(self, options: list[tuple[Setting, Any]]) -> None:
        self._options = options

    def values(self, job: "Job") -> dict[str, Any]:
        """As keys of a node. Call it once the job knows its input, whose rate times depend on."""
        return {each.name: _value(each, typed, job) for each, typed in self._options}


def _value(setting: Setting, typed: Any, job: "Job") -> Any:
    domain = setting.domain
    if isinstance(domain, SampleCount):
        return job.spans(setting.name, typed) if domain.several else job.span(setting.name, typed)
    return domain.parsed(typed) if isinstance(typed, str) else typed


def with_settings(
    declared: type[Settings], without: Collection[str] = (), **defaults: Any
) -> Callable[[_Command], _Command]:
    """Replace a command's parameter `settings`, a `Given`, by an option for each setting.

    `defaults` are the command's own, where they differ from the estimator's.
    """

    def decorate(command: _Command) -> _Command:
        own = dict(inspect.signature(command).parameters)
        del own["settings"]
        offered = [s for s in declared.declared() if s.name not in (*own, *without, "sample_rate")]

        def run(*arguments: Any, **options: Any) -> None:
            given = Given([(each, options.pop(each.name)) for each in offered])
            command(*arguments, settings=given, **options)

        added = [_parameter(each, defaults.get(each.name)) for each in offered]
        run.__name__ = command.__name__
        run.__doc__ = command.__doc__
        vars(run)["__signature__"] = inspect.Signature([*own.values(), *added])
        return run

    return decorate


def _parameter(setting: Setting, default: Any) -> inspect.Parameter:
    """Left out, an option is None, so that the estimator's default holds."""
    usual = setting.default if default is None else default
    annotation: Any
    if isinstance(setting.domain, Flag):
        flag = setting.name.replace("_", "-")
        names = f"--{flag}/--no-{flag}" if usual else f"--{flag}"
        option = Option(names, help=setting.help, show_default="on" if usual else False)
        annotation = Annotated[bool | None, option]
    else:
        shown = False if usual is None else str(usual)
        option = Option(help=setting.help, metavar=setting.domain.metavar, show_default=shown)
        annotation = Annotated[str | None, option]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(setting.name, kind, default=default, annotation=annotation)
