"""What a pipeline keeps on disk while it runs: checkpoints, spools and status."""
