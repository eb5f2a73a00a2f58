"""Volcano's gangs: pods name a PodGroup by an annotation, and have roles and subgroups."""

from contextlib import suppress

from moorage.api.pod import Pod
from moorage.api.pod_group import (
    AUTOMATIC_PREFIX,
    GROUP_ANNOTATION,
    ROLE_ANNOTATION,
    VOLCANO_GROUP,
    PodGroup,
    job_of,
    no_such_group,
    role_minimums,
)
from moorage.engine.cache.cluster import Cluster
from moorage.engine.cache.shape import GangKey, Membership
from moorage.engine.framework.plugin import GangRules, GangSource
from moorage.engine.gangs.spec import GangSpec
from moorage.plugins.coscheduling import rules_from, succeeded_by_status
from moorage.plugins.coscheduling_args import CoschedulingArgs
from moorage.plugins.volcano.framework.layout import with_layout


class VolcanoGangs(GangSource):
    group_kinds = (VOLCANO_GROUP,)
    starts_whole = keeps_subgroups = True

    def __init__(self, args: CoschedulingArgs, cluster: Cluster) -> None:
        super().__init__(args, cluster)
        self._rules = rules_from(args)

    def membership(self, pod: Pod, *, is_own: bool) -> Membership | None:
        return (
            self._place_of(pod, Membership)
            if pod.metadata.annotations.get(GROUP_ANNOTATION)
            else None
        )

    def spec_of(self, key: GangKey, group: PodGroup) -> GangSpec:
        spec = group.spec
        flat = GangSpec(
            spec.min_member,
            role_minimums(spec) if self.starts_whole else {},
            starts_whole=self.starts_whole,
            timeout=max(spec.schedule_timeout_seconds, 0),
            # Its phase is Running as soon as its bindings are under way, so that shows nothing.
            has_run=group.status.running >= spec.min_member,
            succeeded=succeeded_by_status(group),
        )
        with suppress(ValueError):  # that is its job's `problem`
            return with_layout(flat, group, keeps_subgroups=self.keeps_subgroups)
        return flat

    def why_absent(self, key: GangKey) -> str:
        return no_such_group(key, self.cluster.forbidden)

    def gang_rules(self, key: GangKey) -> GangRules:
        return self._rules

    def _place_of(self, pod: Pod, kind: type[Membership]) -> Membership:
        meta, key = pod.metadata, job_of(pod.metadata)
        role = meta.annotations.get(ROLE_ANNOTATION) or meta.labels.get(ROLE_ANNOTATION, "")
        return kind(key, role, key[1].startswith(AUTOMATIC_PREFIX, len(meta.namespace) + 1))
