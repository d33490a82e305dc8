"""The one calibration loop, and all that joins a study to its run folder."""
