"""Hydra's config files. Installed, this folder is the package `lockstep.conf`."""
