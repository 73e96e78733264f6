"""The network in PyTorch: `torch.nn` layers and losses, autograd and `torch.optim`."""
