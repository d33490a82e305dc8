"""From a simulator's output to data like the observation's. It is a view of the stored runs, so it costs none."""
