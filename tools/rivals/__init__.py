"""The scripts that a user would write instead of Lockstep. `make bench` times them beside it."""
