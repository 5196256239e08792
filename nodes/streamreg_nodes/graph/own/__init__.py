"""Users' own nodes, which a config names as `kind = "module:name"`."""
