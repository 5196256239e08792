"""The secret in the page's address, which keeps out the machine's other users."""

import hmac
import os
import re
import secrets
from pathlib import Path
from tempfile import NamedTemporaryFile

_BYTES = 16


def _path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "streamreg", "dashboard-secret")


def _kept(path: Path) -> str | None:
    """Only one that nobody else could have read or written is worth keeping."""
    try:
        with path.open("rb") as file:
            found = os.fstat(file.fileno())
            secret = file.read().decode(errors="replace")
    except FileNotFoundError:
        return None
    private = found.st_uid == os.getuid() and not found.st_mode & 0o077
    return secret if private and re.fullmatch(f"[0-9a-f]{{{2 * _BYTES}}}", secret) else None


def users_secret() -> str:
    """The same for all of a user's runs, unless there is nowhere to keep it."""
    new = secrets.token_hex(_BYTES)
    try:
        if kept := _kept(path := _path()):
            return kept
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(new)
        Path(draft.name).replace(path)
    except (OSError, RuntimeError):
        pass
    return new


def proof(secret: str, port: int, challenge: str) -> str:
    """Shows a page that the server on a port knows its secret, before the page sends it there."""
    return hmac.new(secret.encode(), f"{port} {challenge}".encode(), "sha256").hexdigest()
