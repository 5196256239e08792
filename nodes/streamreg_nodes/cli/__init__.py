"""The `streamreg` command: its options, and the jobs that need no config."""
