"""The sinusoid tracker and its parts."""
