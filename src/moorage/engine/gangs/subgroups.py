"""The keys of the subgroups that a gang's own policies make. They have no objects of their own."""

from collections.abc import Mapping

from moorage.api.selectors import matches
from moorage.engine.cache.shape import GangKey
from moorage.engine.gangs.spec import GangSpec

# Every other gang's name begins with a namespace, so no pod can name a subgroup as its group.
_START, _END = 'subgroup "', '" of '


def subgroup_of(gang: GangKey, spec: GangSpec, labels: Mapping[str, str]) -> GangKey | None:
    """By the first policy that covers a pod with these labels."""
    for name, policy in spec.policies.items():
        values = [labels.get(key, "") for key in policy.keys]
        if all(values) and matches(policy.selector, labels):
            # No label value has a comma or a slash, so different values give different names.
            return gang[0], f"{_START}{name}/{','.join(values)}{_END}{gang[1]}"
    return None


def origin_of(key: GangKey) -> tuple[GangKey, str] | None:
    """The gang and the name of the policy that made a subgroup. None for any other key."""
    if not key[1].startswith(_START):
        return None
    own, _, gang = key[1].removeprefix(_START).rpartition(_END)
    return (key[0], gang), own.rpartition("/")[0]
