"""Overcommitment: its configuration, its annotations on nodes, and its formula."""

import re
from collections.abc import Mapping
from fractions import Fraction

from moorage.api.meta import Kind, Model, Object
from moorage.api.quantity import INT64_MAX, NANO, Quantity, QuantityError, nanos
from moorage.api.selectors import as_int64

_PREFIX = "katalyst.kubewharf.io/"
POOL_LABEL = f"{_PREFIX}overcommit_node_pool"
CPU_MANAGER = f"{_PREFIX}overcommit_cpu_manager"
GUARANTEED_CPUS = f"{_PREFIX}guaranteed_cpus"

RESOURCES = ("cpu", "memory")

_NUMBER = re.compile(r"[+-]?(?=\.?[0-9])[0-9]{0,64}(?:\.[0-9]{0,64})?(?:[eE][+-]?[0-9]{1,2})?")


def ratio_key(resource: str) -> str:
    """On a node, the pool's ratio. On a CNR, the one that the agent advises."""
    return f"{_PREFIX}{resource}_overcommit_ratio"


def realtime_key(resource: str) -> str:
    return f"{_PREFIX}realtime_{resource}_overcommit_ratio"


def original_key(field: str, resource: str) -> str:
    """Where the webhook records the kubelet's `allocatable` or `capacity` before it scales it."""
    return f"{_PREFIX}original_{field}_{resource}"


def result_key(field: str, resource: str) -> str:
    return f"{_PREFIX}overcommit_{field}_{resource}"


class NodeOvercommitConfigSpec(Model, frozen=True):
    node_overcommit_selector_val: str = ""
    resource_overcommit_ratio: dict[str, str] = {}


class NodeOvercommitConfigStatus(Model, frozen=True):
    matched_node_list: tuple[str, ...] = ()


class NodeOvercommitConfig(Object, frozen=True):
    spec: NodeOvercommitConfigSpec = NodeOvercommitConfigSpec()
    status: NodeOvercommitConfigStatus = NodeOvercommitConfigStatus()


NODE_OVERCOMMIT_CONFIG = Kind(
    "overcommit.katalyst.kubewharf.io/v1alpha1",
    "NodeOvercommitConfig",
    "nodeovercommitconfigs",
    NodeOvercommitConfig,
    namespaced=False,
    optional=True,
    may_be_forbidden=True,
)


def parse_ratio(text: str) -> Fraction | None:
    return Fraction(text) if _NUMBER.fullmatch(text) else None


def ratio(resource: str, node_annotations: Mapping[str, str]) -> Fraction:
    """The lower of the pool's and the agent's, and at least 1. An unreadable one counts as 1."""
    configured = node_annotations.get(ratio_key(resource), "1")
    texts = (configured, node_annotations.get(realtime_key(resource), configured))
    return max(Fraction(1), min(parse_ratio(text) or Fraction(1) for text in texts))


def scaled(
    resource: str, original: Quantity, factor: Fraction, cnr_annotations: Mapping[str, str]
) -> int | None:
    """In millicores or bytes, or None if `original` is unreadable. Pinned CPUs are not scaled."""
    try:
        amount = max(0, nanos(original))
    except QuantityError:
        return None
    pinned = 0
    if resource == "cpu" and cnr_annotations.get(CPU_MANAGER) == "static":
        pinned = max(0, as_int64(cnr_annotations.get(GUARANTEED_CPUS, "")) or 0) * NANO
    unit = NANO // 1000 if resource == "cpu" else NANO
    return max(0, min(INT64_MAX, ((amount - pinned) * factor + pinned) // unit))
