"""Pairs of models in Keras and PyTorch, and faults to plant in them."""
