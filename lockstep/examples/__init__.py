"""Implementations that presets plug in, written as a user would write them."""
