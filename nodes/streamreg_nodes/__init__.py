"""The streamreg pipeline: nodes in separate processes, joined by ZeroMQ."""
