"""Factorisations of a window of rows, and ways of keeping them as it slides."""
