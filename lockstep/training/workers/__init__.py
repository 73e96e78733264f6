"""Worker processes: each implementation runs in its own."""
