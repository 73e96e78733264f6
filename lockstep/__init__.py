"""The harness: it prepares data, has each implementation train, compares them and reports."""
