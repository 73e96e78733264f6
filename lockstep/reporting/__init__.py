"""Showing results: in the terminal, as figures, as an HTML or CSV report, and in MLflow."""
