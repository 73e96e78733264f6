"""Deciding whether runs did the same computation. `docs/verdicts.md` describes the method."""
