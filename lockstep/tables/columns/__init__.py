"""Parsing cells as numbers, dates or labels, in the same way for training and for predicting."""
