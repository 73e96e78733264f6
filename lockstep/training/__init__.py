"""Jobs, the training loop, and the worker processes that run it. The loop needs only NumPy."""
