"""PodGroups come with their first pod, and go with their last."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from moorage.api.meta import format_micro_time
from moorage.api.pod import POD, Pod
from moorage.api.pod_group import GroupKey, PodGroup
from moorage.engine.engine import Engine
from moorage.simulate.load import Scenario


class Groups:
    def __init__(self, engine: Engine, scenario: Scenario) -> None:
        self._engine = engine
        self._key_of = engine.view.gang_key_of
        self._given: dict[GroupKey, PodGroup] = {
            (kind, group.key): group
            for kind in engine.kinds
            if kind.model is PodGroup
            for group in scenario.objects.get(kind, ())
        }
        self._unfinished = Counter(map(self._key_of, scenario.pods))
        self._succeeded: dict[GroupKey, list[Pod]] = defaultdict(list)
        self._order = itertools.count()
        self.withheld: set[GroupKey] = set()

    def withhold(self, later: Iterable[Pod], present: Iterable[Pod]) -> None:
        """Keep back the groups whose pods all come later, or they would take their queue's room."""
        if keys := self._given.keys() & map(self._key_of, later):
            self.withheld = keys - set(map(self._key_of, present))

    def make_for(self, pod: Pod, unix_time: float | None) -> None:
        key = self._key_of(pod)
        if key is None or key not in self.withheld:
            return
        self.withheld.remove(key)
        group = self._given[key]
        if unix_time is not None:  # older jobs go first, so no two may be of one age
            created = format_micro_time(unix_time + next(self._order) / 1e6)
            group = replace(group, metadata=replace(group.metadata, creation_timestamp=created))
        self._engine.observe(key[0], None, group)

    def expect(self, pod: Pod) -> None:
        """Count a pod that the scenario lacks."""
        self._unfinished[self._key_of(pod)] += 1

    def leave(self, pod: Pod) -> None:
        """The pod is gone for good. If it succeeded, it counts until its gang's last is done."""
        key = self._key_of(pod)
        if key is None:
            return
        if pod.finished:
            self._succeeded[key].append(pod)
        self._unfinished[key] -= 1
        if not self._unfinished[key]:
            for member in self._succeeded.pop(key, ()):
                self._engine.observe(POD, member, None)
            if group := self._engine.cluster.objects(key[0]).get(key[1]):
                self._engine.observe(key[0], group, None)
