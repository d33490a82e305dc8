"""Reading, stage 3: a table's rows and columns as series and channels."""
