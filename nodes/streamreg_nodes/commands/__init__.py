"""The commands that need no config file. Only `options` and `quick` load before one is run."""
