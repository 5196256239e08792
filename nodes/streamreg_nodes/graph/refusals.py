"""Why a node's keys were refused, in one line that names the key and the cure."""

from typing import get_args

from pydantic import BaseModel, ValidationError

from streamreg.core.spelling import suggest


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    # A mistyped key also makes the right one missing: name the typo.
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    first = problems[0]
    message = first["msg"].removeprefix("Value error, ")
    if not first["loc"]:
        return message
    key = str(first["loc"][0])
    match first["type"]:
        case "extra_forbidden":
            return f"there is no key {key!r}; {suggest(key, [*model.model_fields, 'shards'])}"
        case "missing":
            return f"{key} is missing"
        case "value_error":
            return f"{key}: {message}"
    value = first["input"]
    if isinstance(value, str) and (words := _words_in(model.model_fields[key].annotation)):
        return f"{key} cannot be {value!r}; {suggest(value, words)}"
    rules = dict.fromkeys(p["msg"].removeprefix("Input ") for p in problems if p["loc"][0] == key)
    return f"{key} cannot be {value!r}: it {', or '.join(rules)}"


def _words_in(annotation: object) -> list[str]:
    """Those that a `Literal` allows, alone or in a union."""
    parts = (annotation, *get_args(annotation))
    return [word for part in parts for word in get_args(part) if isinstance(word, str)]
