"""Volcano's HyperNodes, and what a PodGroup asks of them."""

from moorage.api.gang_topology import Closeness
from moorage.api.limits import brief
from moorage.api.meta import Kind, Model, Object
from moorage.api.pod_group import NetworkTopology, PodGroup
from moorage.api.selectors import LabelSelector, as_int64

# Later releases read these on pods. On a PodGroup they survive a CRD that prunes the field.
MODE_ANNOTATION = "volcano.sh/network-topology-mode"
TIER_ANNOTATION = "volcano.sh/network-topology-highest-tier"


class ExactMatch(Model, frozen=True):
    name: str = ""


class RegexMatch(Model, frozen=True):
    pattern: str = ""


class MemberSelector(Model, frozen=True):
    exact_match: ExactMatch | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = None


class HyperNodeMember(Model, frozen=True):
    type: str = ""
    selector: MemberSelector = MemberSelector()


class HyperNodeSpec(Model, frozen=True):
    tier: int = 0
    tier_name: str = ""
    members: tuple[HyperNodeMember, ...] = ()


class HyperNode(Object, frozen=True):
    spec: HyperNodeSpec = HyperNodeSpec()


HYPER_NODE = Kind(
    "topology.volcano.sh/v1alpha1",
    "HyperNode",
    "hypernodes",
    HyperNode,
    namespaced=False,
    optional=True,
    may_be_forbidden=True,
)


def closeness_of(group: PodGroup) -> Closeness | None:
    """The field counts before the annotations. Raises `ValueError`."""
    marks = group.metadata.annotations
    if group.spec.network_topology or not (MODE_ANNOTATION in marks or TIER_ANNOTATION in marks):
        return closeness_in(group.spec.network_topology, "spec")
    text = marks.get(TIER_ANNOTATION, "").strip()
    limit = (text or None) if (number := as_int64(text)) is None else number
    return _closeness(marks.get(MODE_ANNOTATION, ""), limit, f"the annotation {MODE_ANNOTATION}")


def closeness_in(field: NetworkTopology | None, parent: str) -> Closeness | None:
    """Raises `ValueError`."""
    if field is None:
        return None
    where, number = f"{parent}.networkTopology", field.highest_tier_allowed
    if number is not None and field.highest_tier_name:
        raise ValueError(f"{where} has both highestTierAllowed and highestTierName; keep one")
    return _closeness(field.mode, field.highest_tier_name or number, f"{where}.mode")


def _closeness(mode: str, limit: int | str | None, where: str) -> Closeness:
    mode = mode.strip().lower() or "hard"
    if mode not in ("hard", "soft"):
        raise ValueError(f'{where} is "{brief(mode)}"; make it hard or soft')
    return Closeness(limit if mode == "hard" else None)
