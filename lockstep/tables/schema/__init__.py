"""Inferring the task and the kind of each column from a table of raw cells."""
