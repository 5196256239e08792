"""The failures that the command line reports without a traceback."""

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


class PipelineError(Exception):
    """The message is complete, and meant for the user."""


class ConfigError(PipelineError):
    """Found before anything started."""


class Aborted(Exception):
    """The node was told to stop where it is."""


class WireError(ValueError):
    """A peer sent something that is not a message of this protocol."""
