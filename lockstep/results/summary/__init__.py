"""Means, confidence intervals, paired tests and rankings. `docs/comparing.md` has the method."""
