"""A permission, and how permissions are written as RBAC rules."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from moorage.api.meta import Kind

Rule = dict[str, list[str]]

RBAC_GROUP = "rbac.authorization.k8s.io"

_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")  # in kubectl's order
READS = ("get", "list", "watch")


@dataclass(frozen=True)
class Permission:
    """One verb on one resource."""

    api_version: str  # just a group, like `example.com/`, where any version may be used
    resource: str  # like `pods` or `pods/binding`; `*` where objects in the cluster name it
    verb: str
    reason: str
    namespace: str = ""  # empty for the whole cluster
    name: str = ""
    optional: bool = False  # moorage goes on without it, and does less
    may_be_absent: bool = False  # it is needed only if the cluster serves the resource
    or_parent: bool = False  # where the cluster lacks this subresource, the resource is written
    unlisted: bool = False  # a subresource that exists only to be authorised, so discovery lacks it
    instead: tuple["Permission", ...] = ()  # any of these does as well; some stock roles have them

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        return self.resource.partition("/")[0]

    @property
    def subresource(self) -> str:
        return self.resource.partition("/")[2]

    @property
    def is_read(self) -> bool:
        return self.verb in READS

    @property
    def any_version(self) -> bool:
        return self.api_version.endswith("/")

    @property
    def target(self) -> str:
        """Like `queues.scheduling.volcano.sh/status`."""
        name = f"{self.plural}.{self.group}" if self.group else self.plural
        return f"{name}/{self.subresource}" if self.subresource else name

    def __str__(self) -> str:
        text = f"{self.verb} {self.target}"
        text += f" named {self.name}" if self.name else ""
        return text + (f" in {self.namespace}" if self.namespace else "")


def allow(
    verbs: str, kind: Kind[Any], reason: str, subresource: str = "", **details: Any
) -> list[Permission]:
    resource = f"{kind.plural}/{subresource}" if subresource else kind.plural
    return [
        Permission(kind.api_version, resource, verb, reason, **details) for verb in verbs.split()
    ]


def watch(kinds: Iterable[Kind[Any]], reason: str) -> list[Permission]:
    """For kinds without which the work cannot be done."""
    return [each for kind in kinds for each in allow("list watch", kind, reason)]


def watch_if_possible(kinds: Iterable[Kind[Any]], reason: str) -> list[Permission]:
    """For kinds that are done without, as far as each allows that."""
    return [
        replace(each, optional=kind.may_be_forbidden, may_be_absent=kind.optional)
        for kind in kinds
        for each in watch([kind], reason)
    ]


def write_status(kind: Kind[Any], reason: str, **details: Any) -> list[Permission]:
    """What a `StatusWriter` needs."""
    return allow("patch", kind, reason, "status", or_parent=True, **details)


def or_else(permissions: Iterable[Permission], **changes: Any) -> list[Permission]:
    """The same permissions, each of which the one with these `changes` can replace."""
    return [replace(each, instead=(replace(each, **changes),)) for each in permissions]


def rbac_rules(permissions: Iterable[Permission], namespace: str = "") -> list[Rule]:
    """The rules of a ClusterRole, or of the Role in `namespace`, that grant these and no more."""
    verbs: dict[tuple[str, str, str], set[str]] = {}
    for each in permissions:
        if each.namespace == namespace:
            verbs.setdefault((each.group, each.resource, each.name), set()).add(each.verb)
    resources: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for (group, resource, name), granted in sorted(verbs.items()):
        ordered = tuple(sorted(granted, key=_VERBS.index))
        resources.setdefault((group, name, ordered), []).append(resource)
    return [
        {"apiGroups": [group], "resources": listed}
        | ({"resourceNames": [name]} if name else {})
        | {"verbs": list(ordered)}
        for (group, name, ordered), listed in resources.items()
    ]


def roles(permissions: Iterable[Permission], name: str) -> list[dict[str, Any]]:
    """A ClusterRole, and a Role for each namespace, as far as there is anything to grant."""
    permissions = list(permissions)
    return [
        {
            "apiVersion": f"{RBAC_GROUP}/v1",
            "kind": "Role" if namespace else "ClusterRole",
            "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
            "rules": rbac_rules(permissions, namespace),
        }
        for namespace in sorted({each.namespace for each in permissions})
    ]
