"""A process for each implementation."""
