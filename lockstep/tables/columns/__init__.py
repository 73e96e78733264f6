"""From a column's cells, as people write them, to numbers, dates or labels.

Training and predicting share this code, so a cell means the same to both.
"""
