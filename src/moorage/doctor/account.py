"""Whose permissions are in question, and the access reviews that ask about them."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from moorage.api.decode import decode
from moorage.api.meta import Kind, Model, Object
from moorage.errors import UserError
from moorage.kube.client import Client
from moorage.kube.errors import ApiError
from moorage.permissions.rules import RBAC_GROUP, Permission, roles
from moorage.runtime.serving.reviews import ACCESS_REVIEW, OWN_ACCESS_REVIEW, User

_ACCOUNT_PREFIX = "system:serviceaccount:"
_ACCOUNT = re.compile(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-a-z0-9.]*)")


class _Status(Model, frozen=True):
    allowed: bool = False
    user_info: User = msgspec.field(default_factory=User)


class _Review(Object, frozen=True):
    status: _Status = msgspec.field(default_factory=_Status)


_WHO_AM_I = Kind(
    "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", _Review, False
)


@dataclass(frozen=True)
class Account:
    username: str  # empty if the server does not say
    groups: tuple[str, ...] | None = None  # None for the caller, whom the server knows

    @classmethod
    def of_service_account(cls, text: str) -> Self:
        if not (found := _ACCOUNT.fullmatch(text)):
            raise UserError("--service-account: write it like kube-system/moorage")
        namespace, name = found.groups()
        groups = ("system:serviceaccounts", f"system:serviceaccounts:{namespace}")
        return cls(f"{_ACCOUNT_PREFIX}{namespace}:{name}", (*groups, "system:authenticated"))

    @classmethod
    async def of_caller(cls, client: Client) -> Self:
        try:
            review = decode(await client.create(_WHO_AM_I, {}), _Review)
        except ApiError:  # it came with Kubernetes 1.28
            return cls("")
        return cls(review.status.user_info.username)

    async def may(self, client: Client, permission: Permission) -> bool:
        spec: dict[str, Any] = {
            "resourceAttributes": {
                "verb": permission.verb,
                "group": permission.group,
                "resource": permission.plural,
                "subresource": permission.subresource,
                "namespace": permission.namespace,
                "name": permission.name,
            }
        }
        kind: Kind[Any] = OWN_ACCESS_REVIEW
        if self.groups is not None:
            kind, spec = ACCESS_REVIEW, spec | {"user": self.username, "groups": self.groups}
        return decode(await client.create(kind, {"spec": spec}), _Review).status.allowed

    def grant(self, permissions: list[Permission]) -> list[dict[str, Any]]:
        """Roles, and their bindings if the user's name is known."""
        # Under a fixed name, applying a later answer would take back what an earlier one granted.
        content = "\n".join([self.username, *sorted(set(map(str, permissions)))])
        name = f"moorage-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
        manifests = []
        for role in roles(permissions, name):
            binding = {
                "apiVersion": role["apiVersion"],
                "kind": f"{role['kind']}Binding",
                "metadata": role["metadata"],
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": role["kind"], "name": name},
                "subjects": [self._subject],
            }
            manifests += [role, binding] if self.username else [role]
        return manifests

    @property
    def _subject(self) -> dict[str, str]:
        if self.username.startswith(_ACCOUNT_PREFIX):
            namespace, _, name = self.username.removeprefix(_ACCOUNT_PREFIX).partition(":")
            return {"kind": "ServiceAccount", "name": name, "namespace": namespace}
        return {"apiGroup": RBAC_GROUP, "kind": "User", "name": self.username}
