"""The failures that the command line reports without a traceback."""


class PipelineError(Exception):
    """The message is complete, and meant for the user."""


class ConfigError(PipelineError):
    """Found before anything started."""


class WireError(ValueError):
    """A peer sent something that is not a message of this protocol."""
