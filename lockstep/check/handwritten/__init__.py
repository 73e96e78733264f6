"""Checks a dense network that is written in NumPy against a reference implementation.

The user's functions run on small test inputs, called probes. A search then changes the reference
until it gives the same numbers, and each change that it needed is a finding. Large batches and a
long training run are compared last. Start reading at `diagnose.py`.
"""
