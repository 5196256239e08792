"""Where a node begins: at its checkpoint, at the start of its stream, or from now.

Each node decides by itself, from its own checkpoint and the config, so that nodes on separate hosts
come to the same plan.
"""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamreg.core.columns import numbered
from streamreg.io import journal
from streamreg.io.samples import Description, Piece
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.state import checkpoint, fingerprints, outputs, spool
from streamreg_nodes.state.checkpoint import WAY_OUT, Checkpoint
from streamreg_nodes.state.folder import StateFolder
from streamreg_nodes.wire import codec

_WHOLE_CONFIG = "the settings"  # in the fingerprint of release 0.1.0
_log = logging.getLogger("streamreg")


def new_numbering() -> int:
    """A first sequence number beyond any earlier one, by which readers know a new stream."""
    return time.time_ns()


def _initial(graph: Graph, name: str, first: int) -> Checkpoint:
    lineages = fingerprints.lineages(graph)
    return Checkpoint(
        fingerprints.of_files(graph, name),
        keys=fingerprints.of_keys(graph, name),
        lineage=lineages[name],
        downstream=[lineages[other] for other in fingerprints.downstream(graph, name)],
        first=first,
        sequence=first,
    )


def vetted(folder: StateFolder, name: str) -> Checkpoint | None:
    """The node's checkpoint, if it has one. One that no rule here can deal with is refused."""
    if (saved := checkpoint.load(folder, name)) is None:
        return None
    now = _initial(folder.graph, name, 0)
    if saved.lineage not in (None, now.lineage):
        return saved
    marks = now.fingerprint | {_WHOLE_CONFIG: fingerprints.of_whole_config(folder.graph)}
    for what, mark in saved.fingerprint.items():
        if marks.get(what, mark) != mark:
            undo = "resume it once with the config as it was, or " if what == _WHOLE_CONFIG else ""
            raise ConfigError(
                f"{what} changed since the run in {folder.path} began; {undo}{WAY_OUT}"
            )
    return saved


def begin(folder: StateFolder, name: str) -> tuple[Checkpoint, bool]:
    """The checkpoint to continue from, stored, and whether the node has new nodes downstream."""
    graph = folder.graph
    if (saved := vetted(folder, name)) is None:
        return _anew(folder, name), False
    spool.check(folder, name, saved.sequence)
    now = _initial(graph, name, saved.first)
    if saved.lineage not in (None, now.lineage):
        edited = [key for key in now.keys | saved.keys if now.keys.get(key) != saved.keys.get(key)]
        cause = ", ".join(edited) or "a node before it"
        _log.warning("node %r starts again, since %s changed", name, cause)
        forget(folder, name)
        return _anew(folder, name), False
    has_newcomers = saved.lineage is not None and not set(now.downstream) <= set(saved.downstream)
    if has_newcomers and fingerprints.can_repeat(graph, name) and not saved.late:
        # The new nodes get the whole stream, and the others are sent only what they lack.
        current = now
        folder.file(name, "status").unlink(missing_ok=True)
    else:
        current = replace(
            saved,
            fingerprint=now.fingerprint,
            keys=now.keys,
            lineage=now.lineage,
            downstream=now.downstream,
        )
    if current is now or (saved.lineage, saved.downstream) != (now.lineage, now.downstream):
        checkpoint.save(folder, name, current)
    return current, has_newcomers


def _anew(folder: StateFolder, name: str) -> Checkpoint:
    first = new_numbering() if folder.file(name, "outputs").exists() else 0
    if folder.owns_outputs(name):
        for path in folder.graph.settings(name).writes():
            if old := outputs.set_aside(path):
                outputs.say_kept(path, old)
    forget(folder, name)
    folder.adopt_outputs(name)
    checkpoint.save(folder, name, initial := _initial(folder.graph, name, first))
    return initial


def forget(folder: StateFolder, name: str) -> None:
    """Drop the node's progress. Live samples that may have reached no file become a recording."""
    messages = list(map(codec.decode_data, spool.everything(folder, name)))
    if blocks := [message.block for message in messages if message.block.arrays]:
        stream = messages[0].stream
        with suppress(ConfigError):
            saved = checkpoint.load(folder, name)
            stream = stream or (saved.output if saved else None)
        samples = blocks[0].arrays["samples"]
        channels = numbered(samples.shape[1]) if samples.ndim > 1 else []
        bare = Description(samples.dtype.kind != "c", channels)
        path = outputs.unused_name(
            Path(folder.path.parent, folder.file(name, "srec").name), "unsent"
        )
        with path.open("xb") as file:
            file.write(journal.encode_description(stream.description() if stream else bare))
            for block in blocks:
                arrays = block.arrays
                piece = Piece(block.start, arrays["samples"], arrays.get("times"), block.restart)
                file.write(journal.encode_piece(piece))
        _log.warning("the last samples that node %r took are kept in %s", name, path)
    folder.forget(name)
