"""Reading a file of any supported format as a table of raw cells. Start at `read.py`."""
