"""Users' files for `check`. They share no code with the diagnosis."""
