"""The results folder, and the scores and statistics of what it holds."""
