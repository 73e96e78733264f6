"""Small things that several of the other packages need."""
