"""One declaration of an estimator's settings.

It feeds the constructor and its checks, `help()`, saved state, the node's keys, the command's
options and the reference pages. Nothing here loads NumPy, so that `--help` is quick.
"""

import inspect
import math
import textwrap
from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from streamreg.core.spelling import suggest

LARGEST_INDEX = 2**62


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The values that a setting may take."""

    words: Sequence[str] = ()
    """Accepted in place of a value, such as "auto" or the name of a rule."""
    metavar: ClassVar[str] = "WORD"
    """What stands for a value in a command's help."""

    @property
    def plain_type(self) -> Any:
        """The type of a value in a config, words aside."""
        return str

    def describe(self) -> str:
        """What a value must be, words aside."""
        return ""

    def checked(self, name: str, value: Any) -> Any:
        """The value in its standard form, or a ValueError that names the setting."""
        if not (isinstance(value, str) and self.words):
            return self._checked(name, value)
        if value not in self.words:
            raise ValueError(f"{self._refusal(name, value)}; {suggest(value, self.words)}")
        return value

    def parsed(self, text: str) -> Any:
        """The value that a user typed. What cannot be read stays text, for `checked` to refuse."""
        try:
            return self._parsed(text)
        except ValueError:
            return text.lower()

    def _checked(self, name: str, value: Any) -> Any:
        raise ValueError(self._refusal(name, value))

    def _parsed(self, text: str) -> Any:
        return text.lower()

    def _refusal(self, name: str, value: Any) -> str:
        words = [repr(word) for word in self.words] if len(self.words) < 3 else ["a known name"]
        accepted = " or ".join(filter(None, [self.describe(), *words]))
        return f"{name} must be {accepted}, not {value!r}"


class Flag(Domain):
    plain_type = bool

    def _checked(self, name: str, value: Any) -> bool:
        if isinstance(value, str):  # "false" would be true
            raise ValueError(f"{name} must be True or False, not {value!r}")
        return bool(value)


@dataclass(frozen=True, kw_only=True)
class Whole(Domain):
    least: int = 1
    most: int = LARGEST_INDEX
    several: bool = False
    """Whether a list of them is accepted too."""
    metavar = "N"

    @property
    def plain_type(self) -> Any:
        return int | list[int] if self.several else int

    def describe(self) -> str:
        return "a whole number or a list of them" if self.several else "a whole number"

    def _checked(self, name: str, value: Any) -> int | list[int]:
        value = value.tolist() if hasattr(value, "tolist") else value
        if not self.several or isinstance(value, str) or not isinstance(value, Sequence):
            return self._one(name, value)
        if not value:
            raise ValueError(f"{name} must not be an empty list")
        return [self._one(name, item) for item in value]

    def _one(self, name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise ValueError(self._refusal(name, value))
        if int(value) < self.least:
            raise ValueError(f"{name} must be at least {self.least}, not {value}")
        if int(value) > self.most:
            raise ValueError(f"{name} must be at most {self.most}, not {value}")
        return int(value)

    def _parsed(self, text: str) -> int | list[int]:
        values = [int(item) for item in text.split(",")]
        return values if len(values) > 1 else values[0]


class SampleCount(Whole):
    """A number of samples, which a command also takes as a time, like 30d."""

    metavar = "SPAN"


@dataclass(frozen=True, kw_only=True)
class Number(Domain):
    """A finite real number, within whichever bounds are given."""

    above: float = -math.inf
    least: float = -math.inf
    below: float = math.inf
    most: float = math.inf
    metavar = "NUMBER"
    plain_type = float

    def describe(self) -> str:
        bounds = {
            "above": self.above,
            "at least": self.least,
            "below": self.below,
            "at most": self.most,
        }
        given = [f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)]
        return f"a finite number {' and '.join(given)}".strip()

    def _checked(self, name: str, value: Any) -> float:
        if isinstance(value, Real) and not isinstance(value, bool):
            number = float(value)
            if self.above < number < self.below and self.least <= number <= self.most:
                return number
        raise ValueError(self._refusal(name, value))

    def _parsed(self, text: str) -> float:
        return float(text)


class NumberOrRule(Number):
    metavar = "RULE"

    def _refusal(self, name: str, value: Any) -> str:
        if isinstance(value, str):
            return f"{name} {value!r} is not a rule"
        return f"{name} must be {self.describe()}, or one of {', '.join(self.words)}; not {value!r}"


@dataclass(frozen=True, kw_only=True)
class Numbers(Domain):
    """An array of finite numbers. The estimator checks its shape."""

    axes: Sequence[int] = (1,)
    """How many axes it may have in a config."""
    metavar = "LIST"

    @property
    def plain_type(self) -> Any:
        by_axes: list[Any] = [float, list[float], list[list[float]]]
        union = by_axes[self.axes[0]]
        for count in self.axes[1:]:
            union |= by_axes[count]
        return union

    def describe(self) -> str:
        return "a list of numbers"

    def _checked(self, name: str, value: Any) -> Any:
        from streamreg.core import checks

        return checks.finite(name, value).copy()

    def _parsed(self, text: str) -> float | list[float]:
        values = [float(item) for item in text.split(",")]
        return values[0] if len(values) == 1 and 0 in self.axes else values


class Setting(NamedTuple):
    name: str
    domain: Domain
    help: str
    default: Any

    @property
    def required(self) -> bool:
        return self.default is MISSING


def setting(domain: Domain, help: str, *, default: Any = MISSING) -> Any:
    """Declare one. Its help is shown in Python, configs and commands alike."""
    return field(default=default, metadata={"domain": domain, "help": help})


@dataclass_transform(eq_default=False, field_specifiers=(setting,))
@dataclass(eq=False, repr=False)
class Settings:
    """A subclass declares settings as fields, and its constructor takes and checks them.

    A setting whose default is None may be None.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = vars(cls)
        if any(isinstance(value, Field) for value in own.values()):
            dataclass(eq=False, repr=False)(cls)
        elif own.get("__doc__") and (declared := cls.declared()):
            cls.__doc__ = _with_parameters(own["__doc__"], declared)

    def __post_init__(self) -> None:
        held = vars(self)
        for name, domain, _, default in self.declared():
            if held[name] is not None or default is not None:
                held[name] = domain.checked(name, held[name])

    @classmethod
    def declared(cls) -> list[Setting]:
        return [
            Setting(each.name, each.metadata["domain"], each.metadata["help"], each.default)
            for each in fields(cls)
        ]

    def settings(self) -> dict[str, Any]:
        """The arguments that make another like it."""
        return {each.name: vars(self)[each.name] for each in fields(self)}

    def __repr__(self) -> str:
        given = self.settings()
        changed = (
            f"{name}={given[name]!r}"
            for name, _, _, default in self.declared()
            if repr(given[name]) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def _with_parameters(docstring: str, declared: list[Setting]) -> str:
    """With a Parameters section, before the Examples."""
    summary, heading, examples = inspect.cleandoc(docstring).partition("Examples\n--------")
    lines = [summary.rstrip(), "", "Parameters", "----------"]
    for each in declared:
        lines.append(each.name)
        lines += textwrap.wrap(each.help, 96, initial_indent="    ", subsequent_indent="    ")
    return "\n".join([*lines, "", heading + examples])
