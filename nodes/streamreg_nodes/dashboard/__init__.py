"""A live page, and a report, of the streams of a pipeline."""
