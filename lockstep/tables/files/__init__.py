"""From a user's file, in any format that is read, to a table of cells. `read.py` is the way in."""
