"""The exception of the package."""


class Error(RuntimeError):
    """This machine or user cannot do what was asked. The message has the cause and the cure."""

    def __init__(self, message: str, code: str = "unknown") -> None:
        super().__init__(message)
        self.code = code
        """The code that saved results have, such as "no-pmu". Decide by this, since the words may change."""
