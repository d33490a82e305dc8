"""Reading, stage 2: a table's times, however they are written, on the simulator's clock."""
