"""Finding and following the frequencies of tones."""
