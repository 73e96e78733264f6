"""The one training loop. It runs inside the workers, and needs only NumPy."""
