"""Timing each implementation beside the usual way. `docs/speed.md` gives the method."""
