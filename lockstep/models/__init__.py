"""Predicting with a trained model from a table's cells. This needs neither Keras nor PyTorch."""
