"""Which failures of a deserialiser will pass, as opposed to those that are a record's fault."""

import errno
import socket

from streamboost.core.errors import StreamboostError

_UNREACHABLE = {errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN}
# Those of httpx, urllib and urllib3 for a request that got no answer, and requests' own.
_NETWORK_ERRORS = {"TransportError", "URLError", "MaxRetryError", "ConnectionError", "Timeout"}
_STATUS_NAMES = ("http_status_code", "status_code", "status")
_MAX_CAUSES = 10


class TryAgain(StreamboostError):
    """A deserialiser's passing failure. The record is not at fault, and must be offered again."""

    index = 0  # of that record in its batch


def is_passing(error: BaseException) -> bool:
    """Whether it, or what caused it, is a network's failure or an HTTP server's."""
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if cause is None:
            break
        if status := _http_status(cause):
            return status in (401, 403, 408, 429) or 500 <= status < 600
        if (
            isinstance(cause, TryAgain | TimeoutError | socket.gaierror)
            or (isinstance(cause, OSError) and cause.errno in _UNREACHABLE)
            or any(kind.__name__ in _NETWORK_ERRORS for kind in type(cause).__mro__)
        ):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def _http_status(error: BaseException) -> int | None:
    owners = error, getattr(error, "response", None)
    values = (getattr(owner, name, None) for owner in owners for name in _STATUS_NAMES)
    return next((value for value in values if isinstance(value, int) and value >= 100), None)
