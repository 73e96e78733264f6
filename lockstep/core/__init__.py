"""Small utilities that several of the other packages need."""
