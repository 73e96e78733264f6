"""Loading a data set, splitting it, and encoding it as arrays to train on."""
