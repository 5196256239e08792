"""Forecasts of a stream whose frequencies are not known."""
