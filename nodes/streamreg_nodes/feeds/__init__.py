"""Live feeds: where bytes come from, what they mean, and how they wait for the pipeline."""
