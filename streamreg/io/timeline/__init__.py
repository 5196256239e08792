"""Placing rows in time, for files and feeds alike.

A row gets an index, which counts the sensor's steps, and a time, which follows its clock.
"""
