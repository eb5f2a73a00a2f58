"""The taints that keep requests off a device: its slice's, and those of DeviceTaintRules."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from moorage.api.affinity import Toleration
from moorage.api.devices import DEVICE_CLASS, TAINT_RULES, Device, DeviceId, TaintRuleSpec
from moorage.api.limits import SELECTOR_STEPS
from moorage.api.meta import Kind
from moorage.api.node import Taint
from moorage.engine.cache.cluster import Cluster, Index
from moorage.engine.cache.tally import add_count
from moorage.plugins.devices.cel_runtime import CelError, CelUnavailable
from moorage.plugins.devices.selector import compiled

_BARRING = ("NoSchedule", "NoExecute")
_OPERATORS = ("", "Equal", "Exists")  # only a pod's tolerations compare numbers

PoolPattern = tuple[str | None, str | None]  # a driver and a pool; None is any


def tolerated(taints: Iterable[Taint], tolerations: Sequence[Toleration]) -> bool:
    return all(
        any(each.operator in _OPERATORS and each.tolerates(taint) for each in tolerations)
        for taint in taints
    )


def patterns_of(driver: str, pool: str) -> Iterable[PoolPattern]:
    return product((driver, None), (pool, None))


class Taints(Index):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.changed: set[PoolPattern] = set()  # the inventory reads and clears it
        self._classes = cluster.objects(DEVICE_CLASS)
        # By pool and then device name. A rule is counted once for each API version that shows it.
        self._rules: dict[PoolPattern, dict[str | None, dict[TaintRuleSpec, int]]] = {}
        self._by_class: dict[PoolPattern, int] = {}  # the rules that name a class

    def count_object(self, kind: Kind[Any], item: Any, sign: int) -> None:
        if kind is DEVICE_CLASS:
            self.changed.update(self._by_class)
        elif kind in TAINT_RULES and (selector := item.spec.device_selector) is not None:
            pattern = (selector.driver, selector.pool)
            by_device = self._rules.setdefault(pattern, {})
            add_count(by_device.setdefault(selector.device, {}), item.spec, sign)
            if not by_device[selector.device]:
                del by_device[selector.device]
            if not by_device:
                del self._rules[pattern]
            if selector.device_class_name is not None:
                add_count(self._by_class, pattern, sign)
            self.changed.add(pattern)

    def of(self, id: DeviceId, device: Device) -> frozenset[Taint]:
        taints = list(device.taints)
        for pattern in patterns_of(*id[:2]) if self._rules else ():
            if by_device := self._rules.get(pattern):
                rules = (*by_device.get(device.name, ()), *by_device.get(None, ()))
                taints += [rule.taint for rule in rules if self._selects(rule, id[0], device)]
        return frozenset([taint for taint in taints if taint.effect in _BARRING])

    def _selects(self, rule: TaintRuleSpec, driver: str, device: Device) -> bool:
        assert rule.device_selector is not None
        selectors, name = rule.device_selector.selectors, rule.device_selector.device_class_name
        if name is not None:
            if name not in self._classes:
                return False
            selectors = self._classes[name].spec.selectors + selectors
        return all(_may_match(s.cel.expression, driver, device) for s in selectors if s.cel)


def _may_match(expression: str, driver: str, device: Device) -> bool:
    """A rule that moorage cannot evaluate taints all that it might."""
    try:
        selector = compiled(expression)
    except (CelError, CelUnavailable):
        return True
    try:
        return selector.steps > SELECTOR_STEPS or selector.matches(driver, device)
    except CelError:
        return False
