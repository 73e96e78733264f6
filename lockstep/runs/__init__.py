"""Jobs, their trials and their runs: what each is, and its scores."""
