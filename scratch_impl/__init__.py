"""The network by hand, in NumPy. Read layers, losses, network, optimizers, then trainer."""
