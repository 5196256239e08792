"""What a pipeline is made of: nodes, their settings, their addresses and keys, and the checks."""
