"""A trained model, from a table's cells to predictions. It needs neither Keras nor PyTorch."""
