"""Turning Hydra overrides into a validated, typed `Config`."""
