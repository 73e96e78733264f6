"""From the name of a data set to split, encoded and scaled arrays."""
