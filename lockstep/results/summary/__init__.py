"""Is A better than B? Means, intervals and ranked tables. `docs/comparing.md` has the method."""
