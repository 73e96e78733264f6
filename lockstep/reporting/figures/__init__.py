"""The PNG figures of a job or a sweep, drawn with Matplotlib."""
