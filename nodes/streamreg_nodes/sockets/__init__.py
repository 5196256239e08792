"""ZeroMQ outside the lossless links: publishing and subscribing."""
