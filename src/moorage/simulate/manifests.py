"""Documents to single objects: lists are opened, and kinds and names are settled."""

import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec

from moorage.api.meta import Kind
from moorage.errors import suggest
from moorage.files.documents import Document
from moorage.files.strict import find_faults
from moorage.simulate.findings import Findings
from moorage.simulate.spelling import misspelling_of

T = TypeVar("T")
Body = dict[str, Any]
# The namespace, kind and name of a controller. Kind and name are empty where there is none.
OwnerKey = tuple[str, str, str]

# Here `key:` with no value is an empty label, as in `node-role.kubernetes.io/worker:`.
_LABEL_MAPS = frozenset({"labels", "nodeSelector", "matchLabels"})


class Source(NamedTuple):
    """Where a controller copied an object from."""

    workload: "Manifest"
    field: str  # of the object; empty for all of it
    path: str  # of that field, in the workload


@dataclass(slots=True, eq=False)
class Manifest:
    """One object as it was written, with where it came from."""

    kind: Kind[Any]
    body: Body
    place: str
    settled: bool = False  # from a snapshot: to be neither completed nor acted on
    decoded: Any = None  # from a recording, whose pods share their parts
    source: Source | None = None  # nobody wrote it, so its faults are that workload's

    @property
    def metadata(self) -> Body:
        metadata: Body = self.body["metadata"]
        return metadata

    @property
    def spec(self) -> Body:
        spec: Body = self.body.get("spec", {})
        return spec

    @property
    def name(self) -> str:
        return str(self.metadata.get("name") or self.metadata.get("generateName", ""))

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("namespace", ""))

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def uid(self) -> str:
        given = self.metadata.get("uid")
        return str(given or uuid.uuid5(uuid.NAMESPACE_OID, f"{self.kind}/{self.key}"))

    @property
    def owner(self) -> OwnerKey:
        for owner in self.metadata.get("ownerReferences", ()):
            if owner.get("controller"):
                return self.namespace, owner.get("kind", ""), owner.get("name", "")
        return self.namespace, "", ""

    @property
    def reference(self) -> Body:
        """How the objects that it controls refer to it."""
        kind = {"apiVersion": self.kind.api_version, "kind": self.kind.name}
        return kind | {"name": self.name, "uid": self.uid, "controller": True}

    @property
    def is_stored(self) -> bool:
        """Whether it comes from a cluster, whose admission plugins have already had their say."""
        return "uid" in self.metadata and "creationTimestamp" in self.metadata

    def fault(self, field: str, message: str) -> str:
        if source := self.source:
            if field and field.startswith(source.field):
                field = f"{source.path}.{field.removeprefix(source.field).removeprefix('.')}"
            return source.workload.fault(field.removesuffix("."), message)
        parts = (self.place, f"{self.kind.name} {self.key}".strip(), field, message)
        return ": ".join(part for part in parts if part)

    def convert(self, model: type[T], findings: Findings) -> T | None:
        if isinstance(self.decoded, model):
            return self.decoded
        try:
            return msgspec.convert(self.body, model)
        except msgspec.ValidationError:
            for field, message in find_faults(self.body, model):
                findings.error(self.fault(field, message))
            return None


def read_manifests(
    documents: Iterable[Document],
    kinds: Collection[Kind[Any]],
    findings: Findings,
    on_other: Callable[[Body], None] = lambda _: None,
) -> Iterator[Manifest]:
    """Yield the objects of the given kinds, and note how many others there were."""
    by_type = {(kind.api_version, kind.name): kind for kind in kinds}
    skipped: Counter[str] = Counter()
    for document in documents:
        for place, body in objects_in(document.value, document.place, {}, findings):
            api_version, name = body.get("apiVersion", ""), body["kind"]
            if kind := by_type.get((api_version, name)):
                if manifest := _manifest(kind, body, place, findings):
                    yield manifest
            elif fault := _wrong_type(api_version, name, kinds):
                findings.error(f"{place}: {fault}")
            else:
                on_other(body)
                known_name = any(kind.name == name for kind in kinds)
                skipped[f"{name} ({api_version})" if known_name else name] += 1
    for name, count in skipped.items():
        findings.note("skipped kinds that are not simulated", f"{count:,} {name}")


def objects_in(
    value: Any, place: str, inherited: Body, findings: Findings
) -> Iterator[tuple[str, Body]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            if item is not None:
                yield from objects_in(item, f"{place}: items[{index}]", inherited, findings)
        return
    if not isinstance(value, dict):
        findings.error(
            f"{place}: is not a Kubernetes object; give it apiVersion, kind and metadata"
        )
        return
    body = inherited | {key: item for key, item in value.items() if item is not None}
    kind = body.get("kind")
    if not isinstance(kind, str) or not kind:
        findings.error(f'{place}: kind: is missing; add a line such as "kind: Pod"')
    elif not isinstance(body.get("apiVersion", ""), str):
        findings.error(f"{place}: apiVersion: expected text, such as v1 or apps/v1")
    elif kind == "List" or (kind.endswith("List") and "items" in value):
        if "items" not in value or not isinstance(body.get("items", []), list):
            findings.error(f'{place}: items: expected a list; start each object with "- "')
            return
        # The items of a typed list, as the API returns it, name no kind of their own.
        item_type = {"apiVersion": body.get("apiVersion", ""), "kind": kind.removesuffix("List")}
        yield from objects_in(body.get("items", []), place, item_type, findings)
    else:
        yield place, body


def value_at(value: Any, *keys: str) -> Any:
    """Read a field of an object that has not been validated. None if there is no such part."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _wrong_type(api_version: str, name: str, kinds: Collection[Kind[Any]]) -> str | None:
    """Tell a mistake from another project's kind, such as Knative's Service."""
    if not re.fullmatch("[-A-Za-z0-9]+", name):
        return f'kind: "{name}" is not a kind; {suggest(name, (kind.name for kind in kinds))}'
    group = api_version.rpartition("/")[0]
    for kind in kinds:
        if kind.name == name and ("." not in group or group == kind.group):
            found = f'"{api_version}" does not serve {name}' if api_version else "is missing"
            return f'apiVersion: {found}; write "apiVersion: {kind.api_version}"'
    neighbours = [kind.name for kind in kinds if kind.api_version == api_version]
    meant = misspelling_of(name, neighbours)
    if meant and abs(len(meant) - len(name)) <= 2:
        return f'kind: "{name}" is not a kind of {api_version}; did you mean "{meant}"?'
    return None


def _manifest(kind: Kind[Any], body: Body, place: str, findings: Findings) -> Manifest | None:
    body = _cleaned(body)
    metadata = body.setdefault("metadata", {})
    if not isinstance(metadata, dict):
        findings.error(f'{place}: {kind.name}: metadata: expected a mapping with a "name"')
        return None
    if not kind.namespaced:
        metadata.pop("namespace", None)
    elif metadata.get("namespace", "") == "":
        metadata["namespace"] = "default"
    return Manifest(kind, body, place)


def _cleaned(value: Any, holds_labels: bool = False) -> Any:
    """Drop nulls and read JSON's 3.0 as 3, as kubectl and the API server do between them."""
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        return int(value)
    if type(value) is dict:
        if holds_labels:
            return {key: "" if item is None else _cleaned(item) for key, item in value.items()}
        return {
            key: item if type(item) is str else _cleaned(item, key in _LABEL_MAPS)
            for key, item in value.items()
            if item is not None
        }
    if type(value) is list:
        return [_cleaned(item) for item in value if item is not None]
    return value
