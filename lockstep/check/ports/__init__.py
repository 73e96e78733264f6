"""Comparing two models: their architecture, their weights and their gradients."""
