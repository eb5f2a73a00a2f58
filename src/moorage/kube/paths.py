"""Between kinds and the paths that serve them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, urlencode

from moorage.api.meta import Kind
from moorage.kube.errors import ApiError

_NEEDS_NO_ESCAPE = re.compile(r"[a-z0-9][a-z0-9.-]*").fullmatch
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


def api_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


@lru_cache(maxsize=1024)
def collection_path(kind: Kind[Any], namespace: str = "") -> str:
    if namespace and kind.namespaced:
        return f"{api_path(kind.api_version)}/namespaces/{_segment(namespace)}/{kind.plural}"
    return f"{api_path(kind.api_version)}/{kind.plural}"


def object_path(kind: Kind[Any], name: str, namespace: str = "", subresource: str = "") -> str:
    path = f"{collection_path(kind, namespace)}/{_segment(name)}"
    return f"{path}/{subresource}" if subresource else path


def with_query(path: str, params: Mapping[str, str | int] | None) -> str:
    """Append the parameters that are not empty."""
    query = urlencode({key: value for key, value in (params or {}).items() if value != ""})
    return f"{path}{'&' if '?' in path else '?'}{query}" if query else path


def describe(method: str, target: str) -> str:
    """Name a request as an RBAC rule would: `create pods/binding in namespace "shop"`."""
    path, _, query = target.partition("?")
    group = ""
    match path.strip("/").split("/"):
        case ["api", _, *rest] | ["apis", _, _, *rest] as parts if rest:
            group = f".{parts[1]}" if parts[0] == "apis" else ""
        case _:
            return f"{method.lower()} {path}"
    place = ""
    if rest[0] == "namespaces" and len(rest) > 2 and rest[2] not in ("status", "finalize"):
        place, rest = f' in namespace "{unquote(rest[1])}"', rest[2:]
    reading = "watch" if "watch=true" in query.split("&") else "get" if rest[1:] else "list"
    return f"{_VERBS.get(method, reading)} {'/'.join([rest[0] + group, *rest[2:]])}{place}"


def _segment(name: str) -> str:
    if _NEEDS_NO_ESCAPE(name):
        return name
    # The server decodes a path before routing it, so escaping alone would not contain these.
    if name in ("", ".", "..") or "/" in name:
        raise ApiError(400, "BadRequest", f"{name!r} cannot be the name of an object")
    return quote(name, safe="", errors="replace")
