"""From Hydra overrides to validated, typed settings."""
