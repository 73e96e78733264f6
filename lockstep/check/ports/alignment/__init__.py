"""Pairing the layers of two models. `search.py` is the place to start reading."""
