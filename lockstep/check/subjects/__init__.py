"""The user's file, in its own process: what it declares, and how to put a probe to it."""
