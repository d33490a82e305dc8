"""Reading, stage 1: a file of any kind, or a DataFrame, as a table of cells."""
