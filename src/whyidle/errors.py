import os


def readable(argument: str) -> str:
    """A command-line word, with any bytes that are not text replaced."""
    return os.fsencode(argument).decode(errors="replace")


class UserError(Exception):
    """A problem that the user can mend. It is shown as one line, with no traceback."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
