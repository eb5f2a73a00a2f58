"""The parts of moorage that need permissions, and the settings that change what they need.

Helm cannot call Python. So each part is asked what it needs under every combination of those
settings, and the answers become a table.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import msgspec

from moorage.config.load import WITH_QUEUES
from moorage.config.model import API_VERSION, KIND, Configuration
from moorage.controllers.registry import choice_of
from moorage.controllers.settings import ControllersSettings
from moorage.permissions.controllers import for_controller
from moorage.permissions.process import for_election, for_serving
from moorage.permissions.rules import Permission
from moorage.permissions.scheduler import for_recent_use, for_scheduler
from moorage.plugins.registry import DEFAULT_WEIGHTS
from moorage.runtime.settings import LeaderElectionSettings, ServingSettings

Document = dict[str, Any]


class Grant(NamedTuple):
    """What RBAC knows of a permission."""

    namespace: str
    group: str
    resource: str
    name: str
    verb: str


@dataclass(frozen=True)
class Condition:
    """That a setting has a value other than its default."""

    path: str
    value: Any = True
    any_value: bool = False  # `value` is only an example

    def __str__(self) -> str:
        value = str(self.value).lower() if isinstance(self.value, bool) else self.value
        return self.path if self.any_value else f"{self.path}={value}"


class Case(NamedTuple):
    when: list[Condition]
    unless: list[Condition]
    grants: set[Grant]


@dataclass(frozen=True)
class Component:
    needs: Callable[[Document], Iterable[Permission]]
    conditions: tuple[Condition, ...] = ()

    def grants(self, true: Iterable[Condition] = ()) -> list[Grant]:
        """What it needs if only these conditions are true."""
        document: Document = {}
        for condition in true:
            *parents, key = condition.path.split(".")
            section = document
            for parent in parents:
                section = section.setdefault(parent, {})
            section[key] = condition.value
        return grants_of(self.needs(document))

    def cases(self, fixed: Iterable[Condition] = ()) -> list[Case]:
        """Each grant under the fewest conditions that call for it. Cases that apply add up."""
        needed = [
            (true, set(self.grants([*fixed, *true])))
            for size in range(len(self.conditions) + 1)
            for true in combinations(self.conditions, size)
        ]
        cases: list[Case] = []
        for when, unless in self._choices():
            always = set.intersection(*(g for true, g in needed if _applies(when, unless, true)))
            for wider in cases:
                if all(c in when for c in wider.when) and all(c in unless for c in wider.unless):
                    always -= wider.grants
            if always:
                cases.append(Case(when, unless, always))
        return cases

    def _choices(self) -> Iterator[tuple[list[Condition], list[Condition]]]:
        """Every way to require some conditions and rule out others, the widest first."""
        ways = product((None, True, False), repeat=len(self.conditions))
        for way in sorted(ways, key=lambda way: -way.count(None)):
            pairs = list(zip(self.conditions, way, strict=True))
            yield [c for c, wish in pairs if wish], [c for c, wish in pairs if wish is False]


def _applies(when: list[Condition], unless: list[Condition], true: tuple[Condition, ...]) -> bool:
    return all(each in true for each in when) and not any(each in true for each in unless)


def grants_of(permissions: Iterable[Permission]) -> list[Grant]:
    """In the order in which they are declared."""
    grants = (Grant(p.namespace, p.group, p.resource, p.name, p.verb) for p in permissions)
    return list(dict.fromkeys(grants))


def configuration(document: Document) -> Configuration:
    return msgspec.convert({"apiVersion": API_VERSION, "kind": KIND} | document, Configuration)


_PROMETHEUS = Condition("args.prometheus.address", "http://prometheus", any_value=True)
_OF_CONTROLLERS = {
    "elasticquota-warnings": (Condition("scope", "all"),),
    "shoot": (Condition("args.strategy", "MinimalDistance"), Condition("args.rules", "v1.24")),
    "vpa": (Condition("args.resizePods"), Condition("args.evictPods"), _PROMETHEUS),
    "kcc": (Condition("args.nodeProfiles"),),
    "spd": (_PROMETHEUS, Condition("args.cncCache", False)),
    "lifecycle": (
        Condition("args.customNodeResources", False),
        Condition("args.customNodeConfigs", False),
        Condition("args.agentHealth.enabled"),
        Condition("args.agentHealth.dryRun"),
        Condition("args.agentHealth.evict"),
    ),
}
SOME_QUEUES = [{"name": "a", "namespaces": ["a"]}]
_SHADOW = Condition("shadow.enabled")
ADAPTOR = Condition("scheduler.volcano.conf.metrics.type", "prometheus_adaptor")


def controller(name: str) -> Component:
    """Its paths start at `controllers.settings.NAME`."""

    def needs(document: Document) -> list[Permission]:
        settings = msgspec.convert({"settings": {name: document}}, ControllersSettings)
        return for_controller(choice_of(name, settings))

    return Component(needs, _OF_CONTROLLERS.get(name, ()))


def profile(*plugins: str, with_queues: bool = False) -> Component:
    """A scheduler with these plugins and no others, but for the order of its queue."""
    on = {"PrioritySort", *plugins}
    chosen = {name: {"enabled": name in on} for name in (*DEFAULT_WEIGHTS, *WITH_QUEUES, *plugins)}
    section: Document = {"profiles": [{"plugins": chosen}], "queues": SOME_QUEUES * with_queues}
    return Component(lambda document: _scheduler(document | {"scheduler": section}), (_SHADOW,))


def _queues(document: Document) -> list[Permission]:
    volcano = document.get("scheduler", {}).get("volcano", {})
    return _scheduler(document | {"scheduler": {"profiles": [], "volcano": volcano}})


def _scheduler(document: Document) -> list[Permission]:
    whole = configuration(document)
    features, shadow = whole.features(None), whole.shadow.enabled
    return for_scheduler(whole.scheduler, features, shadow=shadow, any_version=True)


RECENT_USE = Component(
    lambda document: for_recent_use(msgspec.convert(document, LeaderElectionSettings))
)
QUEUES = Component(_queues, (_SHADOW, ADAPTOR))
ELECTION = Component(
    lambda document: for_election(msgspec.convert(document, LeaderElectionSettings))
)
AUTHORIZED_PORT = Component(
    lambda document: for_serving(msgspec.convert(document | {"port": 10259}, ServingSettings)),
    (
        Condition("authorization.delegate", False),
        Condition("authorization.kubeconfig", "/kubeconfig", any_value=True),
        Condition("authentication.delegate", False),
        Condition("authentication.kubeconfig", "/kubeconfig", any_value=True),
        Condition("authentication.skipLookup"),
        Condition("authentication.clientCaFile", "/ca", any_value=True),
        Condition("authentication.requestHeader", {"clientCaFile": "/ca"}, any_value=True),
    ),
)
