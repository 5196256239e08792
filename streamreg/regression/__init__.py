"""Ridge regression on a stream of rows."""
