"""From a user's CSV, TSV, Parquet or Excel file to a table of cells. `read.py` is the way in."""
