"""The failures that reach a user as one message instead of a traceback."""


class InputError(ValueError):
    """Bad input. The message names the file, the place and the remedy; commands exit with 2."""


class RunError(RuntimeError):
    """A failure with a known cause that is not bad input, such as a full disk; commands exit with 1."""
