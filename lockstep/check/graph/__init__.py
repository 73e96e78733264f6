"""One forward pass of a model as a graph of NumPy values, whatever its framework."""
