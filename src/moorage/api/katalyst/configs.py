"""KatalystCustomConfig, which registers a type of configuration, and the objects of such a type."""

from typing import Any

from moorage.api.katalyst.conditions import Condition
from moorage.api.katalyst.nodes import ConfigType
from moorage.api.meta import Kind, Model, Object

HASH_ANNOTATION = "kcc.katalyst.kubewharf.io/config.hash"
KCC_FINALIZERS = ("kcc.katalyst.kubewharf.io/kcc-controller",)
TARGET_FINALIZERS = tuple(
    f"kcct.katalyst.kubewharf.io/{part}-controller" for part in ("kcc", "kcct", "cnc")
)


class ConfigStatus(Model, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    invalid_target_config_list: tuple[str, ...] = ()  # only on a KCC


class AllowedKeys(Model, frozen=True):
    priority: int = 0
    key_list: tuple[str, ...] = ()


class KccSpec(Model, frozen=True):
    target_type: ConfigType = ConfigType()
    node_label_selector_allowed_key_list: tuple[AllowedKeys, ...] = ()


class KatalystCustomConfig(Object, frozen=True):
    spec: KccSpec = KccSpec()
    status: ConfigStatus = ConfigStatus()


class EphemeralSelector(Model, frozen=True):
    node_names: tuple[str, ...] = ()
    last_duration: str = ""


class RollingUpdate(Model, frozen=True):
    canary: int | str | None = None  # a count of nodes, or a percentage


class UpdateStrategy(Model, frozen=True):
    rolling_update: RollingUpdate = RollingUpdate()


class TargetSpec(Model, frozen=True):
    node_label_selector: str = ""
    priority: int = 0
    ephemeral_selector: EphemeralSelector = EphemeralSelector()
    paused: bool = False
    update_strategy: UpdateStrategy = UpdateStrategy()


class Progress(Model, frozen=True, omit_defaults=False):
    """The part of a valid target's status that says how far its rollout is."""

    current_hash: str
    target_nodes: int
    canary_nodes: int
    updated_target_nodes: int
    updated_nodes: int  # with those that it no longer selects


class Target(Object, frozen=True):
    """Anyone's CRD may define it, so `spec` is checked later, where a fault can be reported."""

    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}  # with any fields of the type's own, which agents read too


KCC = Kind(
    "config.katalyst.kubewharf.io/v1alpha1",
    "KatalystCustomConfig",
    "katalystcustomconfigs",
    KatalystCustomConfig,
    optional=True,
    may_be_forbidden=True,
)
NPD = Kind(
    "node.katalyst.kubewharf.io/v1alpha1",
    "NodeProfileDescriptor",
    "nodeprofiledescriptors",
    Target,
    namespaced=False,
    optional=True,
    may_be_forbidden=True,
)
