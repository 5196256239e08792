"""Learning from the stream which samples to leave out, and the colour of its noise."""
