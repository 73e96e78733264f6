"""Checking how a model is trained: its loss, optimizer, schedule and loop body."""
