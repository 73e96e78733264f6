"""`check`: what a user's network computes, and why that differs from what it should.

The user's code runs on a few probes. A search then varies the reference until it gives the same
numbers, and each variation that it needed is a finding. `check.py` is the place to start reading.
"""
