"""The pictures of a job or a sweep."""
