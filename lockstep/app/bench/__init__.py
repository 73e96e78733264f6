"""Timing each implementation against its baseline. `docs/speed.md` describes the method."""
