"""The exceptions that the public API raises."""


class InputError(ValueError):
    """The data, settings or environment cannot be used. The message gives the cause and a remedy.

    A message refers to a setting as a Python keyword in backticks, such as `group=` or
    `label='folder'`. The command line displays these as its options.
    """


class LeakageError(ValueError):
    """A patient or a file is in two splits."""
