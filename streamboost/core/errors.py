"""Errors whose message is meant for the user."""


class StreamboostError(Exception):
    """A failure that the command line reports as one message, without a traceback."""


class InputError(StreamboostError, ValueError):
    """A parameter, an example, a setting or a file that cannot be accepted."""


class FormatError(InputError):
    """Stored bytes that are torn, corrupt or of another kind."""


class NewerFormatError(InputError):
    """Stored bytes from a later release. They are intact, so nothing may fall back past them."""
