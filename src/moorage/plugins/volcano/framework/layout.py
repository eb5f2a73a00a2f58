"""What a PodGroup of Volcano's says of its topology and its subgroups."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.api.gang_topology import Closeness, closeness_by_labels
from moorage.api.limits import SUBGROUP_KEYS, SUBGROUP_POLICIES, brief, over_limit
from moorage.api.network_topology import closeness_in, closeness_of
from moorage.api.pod_group import PodGroup, SubGroupPolicy
from moorage.api.selectors import SelectorError, is_label_key
from moorage.engine.gangs.spec import GangSpec, SubgroupPolicy

_FIELD = "spec.subGroupPolicy"


def with_layout(spec: GangSpec, group: PodGroup, *, keeps_subgroups: bool = True) -> GangSpec:
    """Without `keeps_subgroups`, only policies with a minimum start whole. Raises `ValueError`."""
    listed, network = group.spec.sub_group_policy, closeness_of(group)
    topology = (*filter(None, [network]), *closeness_by_labels(group.metadata.annotations))
    if not (listed or topology):
        return spec
    if len(listed) > SUBGROUP_POLICIES:
        fix = "cover more pods with each, by its matchLabelKeys"
        raise ValueError(over_limit(_FIELD, len(listed), "policies", SUBGROUP_POLICIES, fix))
    policies, minimums = {}, {}
    for number, policy in enumerate(listed):
        where = f"{_FIELD}[{number}]"
        if policy.name in policies:
            raise ValueError(f'{where}.name: "{brief(policy.name)}" is used twice; rename one')
        own = GangSpec(
            max(policy.sub_group_size, 1),
            starts_whole=spec.starts_whole and (keeps_subgroups or policy.min_sub_groups > 0),
            timeout=spec.timeout,
            topology=tuple(filter(None, [closeness_in(policy.network_topology, where)])),
        )
        policies[policy.name] = _policy(policy, where, own)
        if spec.starts_whole and policy.min_sub_groups > 0:
            minimums[policy.name] = policy.min_sub_groups
    return replace(spec, topology=topology, policies=policies, min_subgroups=minimums)


def closeness_throughout(spec: GangSpec) -> Iterator[Closeness]:
    """Its own, and that of its subgroups."""
    yield from spec.topology
    for policy in spec.policies.values():
        yield from policy.spec.topology


def _policy(policy: SubGroupPolicy, where: str, spec: GangSpec) -> SubgroupPolicy:
    keys, field = policy.match_label_keys, f"{where}.matchLabelKeys"
    if len(keys) > SUBGROUP_KEYS:
        raise ValueError(over_limit(field, len(keys), "keys", SUBGROUP_KEYS, "list fewer"))
    for key in keys:
        if not is_label_key(key):
            raise ValueError(
                f'{field}: "{brief(key)}" is not a label key; name a label of the pods'
            )
    if not keys and policy.min_sub_groups > 1:
        raise ValueError(
            f"{where} needs {policy.min_sub_groups} subgroups, but all its pods are in one; "
            "list the labels that tell them apart in matchLabelKeys"
        )
    try:
        selector = policy.label_selector.compile() if policy.label_selector else ()
    except SelectorError as error:
        raise ValueError(f"{where}.labelSelector: {error}") from None
    return SubgroupPolicy(selector, keys, spec)
