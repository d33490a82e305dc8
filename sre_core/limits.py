"""The sizes that the product accepts. docs/study.md lists them for users."""

PARAMETERS = 50
CHANNELS = 50
TIME_POINTS = 5_000
GROUPS = 1_000
BUDGET = 1_000_000
OBSERVED_BYTES = 20 * 2**20
IMPORT_BYTES = 500 * 2**20
SIMULATOR_BYTES = 200 * 2**20
OUTPUT_VALUES = 1_000_000


def fewest_runs(parameters: int) -> int:
    """The smallest budget that the estimators are made for."""
    return max(20, 5 * parameters)
