"""Telling, without running it, whether the code of an own node has been edited."""

import ast
import hashlib
from pathlib import Path


def version(kind: str, folder: Path) -> str | None:
    """A digest of what "module:name" may run in a module beside the config, if there is one.

    Comments, and the functions and classes that it never names, make no difference.
    """
    module, _, name = kind.partition(":")
    try:
        statements = ast.parse((folder / f"{module.replace('.', '/')}.py").read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return None
    definitions = {s.name: s for s in statements if isinstance(s, ast.FunctionDef | ast.ClassDef)}
    used = [s for s in statements if s not in definitions.values() or s is definitions.get(name)]
    for statement in used:  # which grows as it is read
        for part in ast.walk(statement):
            named = definitions.get(part.id) if isinstance(part, ast.Name) else None
            if named and named not in used:
                used.append(named)
    # A new import for another node changes nothing in this one.
    code = [ast.unparse(s) for s in used if not isinstance(s, ast.Import | ast.ImportFrom)]
    return hashlib.sha256("\n".join(code).encode()).hexdigest()[:16]
