"""Asking the API server about a caller, and remembering its answers for a short while."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from typing import Any

import msgspec

from moorage.api.decode import decode
from moorage.api.meta import Kind, Model, Object
from moorage.kube.client import Client

_CACHE_SIZE = 1024
_TIMEOUT_SECONDS = 10


class User(Model, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = {}


class Verdict(Model, frozen=True):
    authenticated: bool = False
    user: User = msgspec.field(default_factory=User)
    allowed: bool = False


class _Review(Object, frozen=True):
    status: Verdict = msgspec.field(default_factory=Verdict)


TOKEN_REVIEW = Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews", _Review, False)
ACCESS_REVIEW = Kind(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", _Review, False
)
OWN_ACCESS_REVIEW = Kind(
    ACCESS_REVIEW.api_version, "SelfSubjectAccessReview", "selfsubjectaccessreviews", _Review, False
)


class Reviewer:
    def __init__(self, client: Client, kind: Kind[_Review], yes_ttl: float, no_ttl: float) -> None:
        self._client, self._kind = client, kind
        self._yes_ttl, self._no_ttl = yes_ttl, no_ttl
        self._answers: OrderedDict[bytes, tuple[float, Verdict]] = OrderedDict()

    async def review(self, spec: dict[str, Any]) -> Verdict:
        """Return the verdict, or raise the client's error or `TimeoutError`."""
        key = hashlib.sha256(msgspec.json.encode(spec)).digest()  # so that no token is kept
        if (known := self._answers.get(key)) and time.monotonic() < known[0]:
            return known[1]
        body = {"apiVersion": self._kind.api_version, "kind": self._kind.name, "spec": spec}
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            verdict = decode(await self._client.create(self._kind, body), _Review).status
        ttl = self._yes_ttl if verdict.authenticated or verdict.allowed else self._no_ttl
        self._answers[key] = time.monotonic() + ttl, verdict
        self._answers.move_to_end(key)
        if len(self._answers) > _CACHE_SIZE:
            self._answers.popitem(last=False)
        return verdict
