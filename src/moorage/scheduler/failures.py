"""What a failed write to a pod means for the next try."""

from moorage.kube.errors import ApiError, KubeError

# How long a write of unknown outcome may yet commit. The API server gives up on one after 60 s.
DOUBT_SECONDS = 70.0

# The API server has no code or reason for these; only its message tells them from an outage.
_WEBHOOK_FAILED = ("failed calling webhook",)
_DENIED = ("denied the request", "denied request")
_TOO_LARGE = ("request is too large", "message larger than max")


def is_passing(error: KubeError) -> bool:
    """Whether the same request may well succeed later."""
    if isinstance(error, ApiError):
        return error.code in (401, 409, 429) or error.code >= 500
    return True


def is_webhook_failure(error: KubeError) -> bool:
    return _says(error, _WEBHOOK_FAILED)


def is_turned_away(error: KubeError) -> bool:
    """Whether this one write was refused before it was stored, whatever its code suggests.

    A webhook that fails, or an object that outgrows etcd, gives a 500. A denial picks its own code.
    """
    return _says(error, _WEBHOOK_FAILED + _DENIED + _TOO_LARGE)


def _says(error: KubeError, phrases: tuple[str, ...]) -> bool:
    return isinstance(error, ApiError) and any(phrase in error.message for phrase in phrases)
