"""Finding the values of model B among those of model A, and what has been found so far."""
