"""Naming a difference between two models, once it has been narrowed down."""
