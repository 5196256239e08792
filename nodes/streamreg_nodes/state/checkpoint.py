"""Where a node was, and what it knew."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from streamreg_nodes.errors import ConfigError, PipelineError
from streamreg_nodes.state import records
from streamreg_nodes.state.folder import StateFolder
from streamreg_nodes.wire.messages import Stream

FORMAT = 1
WAY_OUT = "pass --fresh to start again, which keeps the outputs so far under other names"


@dataclass(frozen=True)
class Checkpoint:
    """The default is that of a node which has started, and so may have created its output."""

    fingerprint: dict[str, str]
    """Of the files that the node reads."""
    streams: dict[str, Stream] = field(default_factory=dict)
    output: Stream | None = None
    consumed: dict[str, int] = field(default_factory=dict)
    """How many messages were taken from each port."""
    sequence: int = 0
    """How many were sent. The checkpoint counts once those are durable downstream."""
    stage: dict[str, Any] | None = None
    done: bool = False
    keys: dict[str, str] = field(default_factory=dict)
    """Digests of its settings."""
    lineage: str | None = None
    """A digest of those and the settings of all nodes before it. Release 0.1.0 stored none."""
    downstream: list[str] = field(default_factory=list)
    """The lineages of the nodes after it."""
    first: int = 0
    """The number of its first message: 0, unless it has started again."""
    late: bool = False
    """It joined an input that was under way, so it lacks the start of the stream."""
    replaced: dict[str, str] | None = None
    """Where each output that `--overwrite` replaces is kept until the node is done."""


_CHECKPOINT = TypeAdapter(Checkpoint)


def save(folder: StateFolder, node: str, checkpoint: Checkpoint) -> None:
    path = folder.file(node, "checkpoint")
    try:
        contents = {"format": FORMAT, **_CHECKPOINT.dump_python(checkpoint)}
        records.replace(path, records.record(contents))
    except OSError as error:
        raise PipelineError(
            f"{path} cannot be written: {error.strerror}; once it can, the same command resumes"
        ) from None


def load(folder: StateFolder, node: str) -> Checkpoint | None:
    """The node's checkpoint, if it has one. One that cannot be read is refused."""
    if not (path := folder.file(node, "checkpoint")).exists():
        return None
    contents, _ = next(records.records(path.read_bytes()), (None, 0))
    if isinstance(contents, dict) and (found := contents.pop("format", None)) != FORMAT:
        raise ConfigError(f"{path} has format {found}, and this version reads {FORMAT}; {WAY_OUT}")
    try:
        return _CHECKPOINT.validate_python(contents)
    except ValidationError:
        raise ConfigError(f"{path} is damaged; {WAY_OUT}") from None
