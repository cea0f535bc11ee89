"""The error for what the user can put right. Any other is a fault of ours."""


class InputError(ValueError):
    """The data, a file or a setting cannot be used, and the message says why.

    `remedies` are settings that would help, such as "drop" or "decimal comma". The message leaves
    them out, so that it also suits Python; the command line adds them as its options.
    """

    def __init__(self, message: str, *remedies: str) -> None:
        super().__init__(message)
        self.remedies = remedies
