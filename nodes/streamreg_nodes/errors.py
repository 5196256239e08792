"""The failures that the command line reports without a traceback."""

INTERRUPTED = 130
"""The exit status after Ctrl-C."""
BUSY = 75
"""The exit status of a node whose earlier life still holds its state."""


class PipelineError(Exception):
    """The message is complete, and meant for the user."""


class ConfigError(PipelineError):
    """Found before anything started."""


class BusyError(PipelineError):
    """Another process holds the state."""


class OwnNodeError(PipelineError):
    """A user's own code raised. The message holds its traceback."""


class Aborted(Exception):
    """The node was told to stop where it is."""


class Superseded(Exception):
    """An input has started again, so the node's checkpoint is of a stream that is gone."""


class WireError(ValueError):
    """A peer sent something that is not a message of this protocol."""
