"""Compares the Seed that Gardener's scheduler gave a Shoot with the one that moorage would."""

from collections.abc import Callable
from functools import partial

from moorage.api.gardener.shoot import ShootSummary
from moorage.controllers.registry import Choice
from moorage.controllers.shoot.choice import choose_seed, is_ours
from moorage.controllers.shoot.garden import Garden
from moorage.controllers.shoot.loads import Loads
from moorage.controllers.shoot.refusal import Refusal
from moorage.controllers.shoot.watching import follow_garden, shoot_informer
from moorage.runtime.manager import Manager
from moorage.shadow.records import Comparison, Side


class ShootShadow:
    """It counts Shoots for itself, since the controller's loads include its own choices."""

    def __init__(
        self, manager: Manager, choice: Choice, record: Callable[[Comparison], None]
    ) -> None:
        self._choice, self._record = choice, record
        self._garden, self._loads = Garden(choice.args), Loads()
        self._waiting: dict[str, bytes] = {}
        self._shoots = shoot_informer(manager.informers)
        self._shoots.subscribe(self._shoot_changed)
        self._inputs = follow_garden(manager.informers, self._garden)

    def _shoot_changed(self, old: ShootSummary | None, new: ShootSummary | None) -> None:
        key = next(filter(None, (new, old))).key
        before = self._waiting.pop(key, None)
        if new and is_ours(new, self._garden.args, self._choice.selector):
            if document := self._shoots.raw(key):
                self._waiting[key] = document
            elif before:
                self._record(self._compare(key, before, new.spec.seed_name))
        self._loads.put(key, new.seeds if new else frozenset())

    def _compare(self, key: str, document: bytes, seed: str) -> Comparison:
        compared = partial(Comparison, "shoot", key)
        if not self._shoots.whole or not all(informer.whole for informer in self._inputs):
            return compared("unknown")
        try:
            ours = choose_seed(document, self._garden, self._loads.counts, wins_ties=seed)
        except Refusal as refusal:
            return compared("wouldRefuse", Side(seed=seed), Side(reason=str(refusal)))
        if ours is None:
            return compared("wouldRefuse", Side(seed=seed), Side(reason="it hosts itself"))
        if ours == seed:
            return compared("agree")
        return compared("otherSeed", Side(seed=seed), Side(seed=ours))
