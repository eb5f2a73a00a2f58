"""Checks on the parts that many kinds share: metadata, labels, selectors and quantities."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from moorage.api.quantity import QuantityError, nanos
from moorage.api.requests import BASIC_RESOURCES, PODS, is_counted
from moorage.api.selectors import (
    LABEL_OPERATORS,
    NODE_OPERATORS,
    NodeSelectorTerm,
    Requirement,
    SelectorError,
)
from moorage.errors import suggest
from moorage.files.strict import Fault
from moorage.simulate.manifests import Body
from moorage.simulate.spelling import misspelling_of
from moorage.simulate.validation.rules import (
    Rule,
    Verdict,
    anything,
    boolean,
    fields,
    list_of,
    map_of,
    one_of,
    text,
    text_where,
)

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


@lru_cache(maxsize=4096)
def _requirement_fault(key: str, operator: str, values: tuple[str, ...] = ()) -> str | None:
    try:
        Requirement(key, operator, values).check(NODE_OPERATORS)
    except SelectorError as error:
        return str(error)
    return None


label_key = text_where(lambda key: _requirement_fault(key, "Exists"))
optional_label_key = text_where(lambda key: _requirement_fault(key, "Exists") if key else None)
label_value = text_where(lambda value: _requirement_fault("key", "In", (value,)))
labels = map_of(label_key, label_value)


def _requirement(operators: tuple[str, ...]) -> Rule:
    def check(body: Body) -> Iterator[Fault]:
        operator, values = body["operator"], tuple(body.get("values", ()))
        if operator in ("Gt", "Lt") and len(values) == 1:
            operator = "In"  # the API server takes any one value; a non-integer matches no node
        if fault := _requirement_fault(body["key"], operator, values):
            yield "", fault

    return fields(
        {"key": text, "operator": one_of(*operators), "values": list_of(text)},
        required="key operator",
        check=check,
    )


_selector_fields = fields(
    {"matchLabels": labels, "matchExpressions": list_of(_requirement(LABEL_OPERATORS))}
)


def label_selector(value: Any, path: str, verdict: Verdict) -> None:
    known = len(verdict.unknown_fields)
    _selector_fields(value, path, verdict)
    # Dropping such a key would leave a selector that matches everything.
    for field in verdict.unknown_fields[known:]:
        verdict.refuse(field, "unknown key; put labels under matchLabels")


def _check_match_fields(body: Body) -> Iterator[Fault]:
    try:
        msgspec.convert({"matchFields": body.get("matchFields", ())}, NodeSelectorTerm).check()
    except SelectorError as error:
        yield "", str(error)


node_selector_term = fields(
    {
        "matchExpressions": list_of(_requirement(NODE_OPERATORS)),
        "matchFields": list_of(fields({"key": text, "operator": text, "values": list_of(text)})),
    },
    check=_check_match_fields,
)


def signed_quantity(value: Any, path: str, verdict: Verdict) -> None:
    if type(value) not in (str, int, float):
        verdict.refuse(path, "expected a quantity, such as 500m, 2 or 512Mi")
        return
    try:
        nanos(value)
    except QuantityError as error:
        verdict.refuse(path, str(error))


def quantity(value: Any, path: str, verdict: Verdict) -> None:
    faults = len(verdict.faults)
    signed_quantity(value, path, verdict)
    if len(verdict.faults) == faults and nanos(value) < 0:
        verdict.refuse(path, f"{value} is negative; use 0 or more")


def _pod_resource_fault(name: str) -> str | None:
    if is_counted(name):
        return None
    if misspelling_of(name, BASIC_RESOURCES):
        return f'"{name}" is not a resource; {suggest(name, BASIC_RESOURCES)}'
    return (
        f'"{name}" is not a resource; use {", ".join(BASIC_RESOURCES)}, hugepages-SIZE '
        "or a name with a domain, such as nvidia.com/gpu"
    )


def _node_resource_fault(name: str) -> str | None:
    if name == PODS or is_counted(name):
        return None
    meant = misspelling_of(name, (*BASIC_RESOURCES, PODS))
    return f'"{name}" is not a resource; did you mean "{meant}"?' if meant else None


pod_resources = map_of(text_where(_pod_resource_fault), quantity)
node_resources = map_of(text_where(_node_resource_fault), quantity)


def _name_fault(name: str) -> str | None:
    """Such a name would look like another one, and yet not match it."""
    if "/" in name or " " in name or not name.isprintable():
        return f'"{name}" holds a slash, a space or an invisible character; remove it'
    return None


object_name = text_where(_name_fault)


def _check_named(body: Body) -> Iterator[Fault]:
    if not body.get("name") and not body.get("generateName"):
        yield "name", "is required; add it"


_METADATA: dict[str, Rule] = {
    "name": object_name,
    "generateName": object_name,
    "namespace": object_name,
    "labels": labels,
    "annotations": map_of(anything, text),
    "ownerReferences": list_of(
        fields({"kind": text, "name": text, "controller": boolean}, unread="*")
    ),
    "uid": text,
    "deletionTimestamp": text,
}
_UNREAD_METADATA = (
    "resourceVersion generation creationTimestamp "
    "deletionGracePeriodSeconds finalizers managedFields selfLink clusterName"
)
metadata = fields(_METADATA, unread=_UNREAD_METADATA, check=_check_named)
template_metadata = fields(_METADATA, unread=_UNREAD_METADATA)
