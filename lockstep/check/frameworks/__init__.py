"""Running, tracing and training a Keras or PyTorch model, inside the process of its file."""
