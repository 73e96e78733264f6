"""The results folder, and the scores and statistics of the runs in it."""
