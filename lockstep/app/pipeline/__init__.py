"""Taking each job from its config to its outcome. Start reading at `job.py`."""
