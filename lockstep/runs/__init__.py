"""Finished runs: their identity, their scores and their folders."""
