"""The sizes that the product accepts. docs/study.md lists them for users."""

PARAMETERS = 200
CHANNELS = 50
TIME_POINTS = 5_000
GROUPS = 1_000
REPEATS = 100
BUDGET = 1_000_000
QUANTITIES = 100
SCENARIOS = 100
OBSERVED_BYTES = 20 * 2**20
IMPORT_BYTES = 500 * 2**20
SIMULATOR_BYTES = 200 * 2**20
DEPENDENCIES = 500
OUTPUT_VALUES = 1_000_000
OUTPUT_BYTES = 32 * OUTPUT_VALUES
LINE_CHARACTERS = 1_000_000
COLUMNS = 20_000
STUDY_BYTES = 2**20
STUDY_DEPTH = 20
KEY_CHARACTERS = 500
TEXT_CHARACTERS = 5_000


def most_lines(max_bytes: int) -> int:
    """Each line costs far more memory than its bytes, so a file's size alone bounds nothing."""
    return (max_bytes >> 20) * 100_000


def most_cells(max_bytes: int) -> int:
    """As many as a CSV file of that size could hold."""
    return max_bytes // 2


def fewest_runs(parameters: int) -> int:
    """The smallest budget that the estimators are made for."""
    return max(20, 5 * parameters)
