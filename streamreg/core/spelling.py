"""Help for a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(word: object, choices: Iterable[str]) -> str:
    """The nearest choice as a question, if one is near, and then all of them."""
    choices = list(choices)
    near = get_close_matches(str(word).lower(), choices, n=1, cutoff=0.5)
    question = f"did you mean {near[0]!r}? " if near else ""
    return f"{question}(choices: {', '.join(choices)})"
