"""The error for mistakes that the user can mend."""


class InputError(ValueError):
    """A bad argument, file or data set. The message is one line that names the cause."""
