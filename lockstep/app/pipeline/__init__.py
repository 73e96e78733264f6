"""From a job's config to its outcome. `job.py` is the place to start reading."""
