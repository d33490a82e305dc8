"""Opening a run folder: whether its runs, and its result, still belong to the study."""
