"""Volcano's HyperNodes, and what a PodGroup asks of them."""

from typing import NamedTuple

from moorage.api.limits import brief
from moorage.api.meta import Kind, Model, Object
from moorage.api.pod_group import PodGroup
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


class Closeness(NamedTuple):
    """A job wants its pods close together."""

    limit: int | str | None  # the highest tier that may join them, by number or name; None if soft

    @property
    def is_hard(self) -> bool:
        return self.limit is not None


def closeness_of(group: PodGroup) -> Closeness | None:
    """The field counts before the annotations. Raises `ValueError`."""
    marks = group.metadata.annotations
    limit: int | str | None
    if field := group.spec.network_topology:
        where, mode, limit = "spec.networkTopology.mode", field.mode, field.highest_tier_allowed
        if limit is None:
            limit = field.highest_tier_name or None
        elif field.highest_tier_name:
            raise ValueError(
                "spec.networkTopology has both highestTierAllowed and highestTierName; keep one"
            )
    elif MODE_ANNOTATION in marks or TIER_ANNOTATION in marks:
        where, mode = f"the annotation {MODE_ANNOTATION}", marks.get(MODE_ANNOTATION, "")
        text = marks.get(TIER_ANNOTATION, "").strip()
        limit = (text or None) if (number := as_int64(text)) is None else number
    else:
        return None
    mode = mode.strip().lower() or "hard"
    if mode not in ("hard", "soft"):
        raise ValueError(f'{where} is "{brief(mode)}"; make it hard or soft')
    return Closeness(limit if mode == "hard" else None)
