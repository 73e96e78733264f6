"""Checking a dense network that is written in NumPy against a reference."""
