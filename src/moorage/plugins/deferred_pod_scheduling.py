"""A running pod whose resize the kubelet has deferred may preempt on its own node."""

from dataclasses import replace

from moorage.api.node import Node
from moorage.engine.framework.profile import Profile
from moorage.engine.placement.resizes import ResizeRule
from moorage.plugins.preemption.plugin import DefaultPreemption


class DeferredPodScheduling(ResizeRule):
    def profile_for_resizes(self, profile: Profile) -> Profile | None:
        if not self.cluster.features.on("InPlacePodVerticalScalingSchedulerPreemption"):
            return None
        # The pod is already on its node, so only resources matter, and only preemption can help.
        return replace(
            profile,
            pre_filters=(),
            filters=profile.resource_filters,
            post_filters=[p for p in profile.post_filters if isinstance(p, DefaultPreemption)],
        )

    def may_preempt_on(self, node: Node) -> bool:
        # A kubelet that is down resizes nothing, whatever is evicted.
        return not (node.spec.pod_preemption_policy.disable_resize_preemption or node.is_down)
