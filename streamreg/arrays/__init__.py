"""Amplitudes in coloured noise: weights, one-call estimates, radar cubes and wideband arrays."""
