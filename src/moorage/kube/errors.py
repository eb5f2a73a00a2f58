"""How a request to the API server can fail."""

import re
from typing import Any

import msgspec

_MAX_PLAIN_MESSAGE = 300
_NO_RIGHT = re.compile(r'" cannot [a-z]+ resource "')
_OTHER_UID = ("UID in the precondition", "UID in precondition")


class KubeError(Exception):
    """A request failed."""

    after_unknown_outcome = False  # an earlier send of this same request may have been applied

    @property
    def may_have_committed(self) -> bool:
        """Whether the write may have been applied, or still may be, despite this failure."""
        return self.after_unknown_outcome


class WriteRefused(KubeError):
    """A guard stopped a write before it went on the wire."""


class CredentialError(KubeError):
    """No credential could be had, so nothing was sent."""


class MalformedReply(KubeError):
    """A successful read whose body is not what was asked for."""


class TransportError(KubeError):
    """No whole answer arrived."""

    def __init__(self, message: str, *, may_have_been_sent: bool) -> None:
        super().__init__(message)
        self.may_have_been_sent = may_have_been_sent

    @property
    def may_have_committed(self) -> bool:
        return self.may_have_been_sent or self.after_unknown_outcome


class TimedOut(TransportError):
    """The client's own deadline passed."""


class TlsError(TransportError):
    """The TLS handshake failed."""


class ApiError(KubeError):
    """The server answered with a failure."""

    def __init__(
        self, code: int, reason: str = "", message: str = "", details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(code, reason, message)
        self.code = code
        self.reason = reason
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        outcome = f"{self.code} {self.reason}".rstrip()
        return f"{self.message} ({outcome})" if self.message else outcome

    @property
    def may_have_committed(self) -> bool:
        return self.code >= 500 or self.after_unknown_outcome


class Unauthorized(ApiError):
    """401: the credential was not accepted."""


class Forbidden(ApiError):
    """403: RBAC, admission or a quota said no."""

    action = ""  # such as "create pods/binding"

    def __str__(self) -> str:
        refusal = super().__str__()
        return f"not allowed to {self.action}: {refusal}" if self.action else refusal

    @property
    def is_of_role(self) -> bool:
        """Only the message tells a role's gap from a refusal by admission or a quota."""
        return _NO_RIGHT.search(self.message) is not None


class NotFound(ApiError):
    """404: no such object, or no such API."""


class Conflict(ApiError):
    """409: the object changed since it was read, or a precondition failed."""


class AlreadyExists(ApiError):
    """409: the name is taken."""


class Gone(ApiError):
    """410: the resource version or page token is too old."""


_BY_CODE: dict[int, type[ApiError]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
}


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: dict[str, Any] | None = None


def namespace_has_gone(error: KubeError) -> bool:
    """Whether nothing can be created in a namespace because it is, or is being, deleted."""
    if isinstance(error, Forbidden):
        causes = error.details.get("causes") or ()
        return any(cause.get("reason") == "NamespaceTerminating" for cause in causes)
    return isinstance(error, NotFound) and error.details.get("kind") == "namespaces"


def has_gone(error: KubeError) -> bool:
    """Whether a deletion or eviction by UID failed because that object is no more.

    Only its message tells such a 409 from a webhook's, or from a budget's that was being written.
    """
    if isinstance(error, Conflict):
        return any(words in error.message for words in _OTHER_UID)
    return isinstance(error, NotFound)


def api_error(code: int, body: bytes, action: str = "") -> ApiError:
    """Build the error for a `Status` or plain-text body. With no `code`, use the body's own."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _Status(
            message=" ".join(body[:_MAX_PLAIN_MESSAGE].decode(errors="replace").split())
        )
    code = code or status.code or 500
    error_type = AlreadyExists if status.reason == "AlreadyExists" else _BY_CODE.get(code, ApiError)
    error = error_type(code, status.reason, status.message, status.details)
    if isinstance(error, Forbidden):
        error.action = action
    return error
