"""Gangs without PodGroups: a pod's owner says which pods start together."""

from typing import Any

from moorage.api.pod import Pod
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import GangKey, Membership
from moorage.engine.framework.plugin import GangRules, GangSource
from moorage.engine.gangs.spec import GangSpec
from moorage.plugins.coscheduling import rules_from
from moorage.plugins.coscheduling_args import CoschedulingArgs


class OwnerGangs(GangSource):
    """It knows no kind of owner yet."""

    Args = CoschedulingArgs

    def __init__(self, args: CoschedulingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = rules_from(args)

    def membership(self, pod: Pod, *, is_own: bool) -> Membership | None:
        return None

    def spec_of(self, key: GangKey, group: Any) -> GangSpec:
        return GangSpec(0)

    def why_absent(self, key: GangKey) -> str:
        return f"there is no {key[0].name} {key[1]}"

    def gang_rules(self, key: GangKey) -> GangRules:
        return self._rules
