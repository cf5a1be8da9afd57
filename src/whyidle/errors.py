class UserError(Exception):
    """A problem that the user can mend. It is shown as one line, with no traceback."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
