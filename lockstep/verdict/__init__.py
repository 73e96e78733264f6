"""Did the runs do the same computation? `docs/verdicts.md` gives the method."""
