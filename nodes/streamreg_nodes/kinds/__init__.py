"""The kinds of node: one module each, named as in a config, with its class as `KIND`."""
