"""Tells `/readyz` why no Shoot could be placed: Gardener is absent, or the role may not bind."""

from collections.abc import Callable, Iterable

from moorage.api.access import Access
from moorage.api.gardener.shoot import SHOOT
from moorage.controllers.shoot.binder import Binder
from moorage.runtime.manager import Manager


class BindingRight:
    """The `namespaces` are those that have the scheduler's Shoots."""

    def __init__(
        self,
        manager: Manager,
        binder: Binder,
        namespaces: Callable[[], Iterable[str]],
        regained: Callable[[], None],
    ) -> None:
        self._rights, self._binder = manager.rights, binder
        self._namespaces, self._regained = namespaces, regained
        self._shoots = manager.informers.of(SHOOT)
        self._granted = True
        if manager.component == "moorage":  # it awaits its kinds, as other controllers do
            manager.health.add_note("gardener", self._absence, "readyz")
        else:
            manager.health.add("gardener", self._absence, "readyz", public=True)
        if not manager.client.dry_run:
            manager.rights.require(
                "update shoots/binding, or shoots before Gardener 1.50", self._ask
            )

    def _absence(self) -> str | None:
        if self._shoots.access is Access.UNSERVED:
            return f"the cluster does not serve {SHOOT!r}; connect to the garden cluster"
        return None

    async def _ask(self) -> bool:
        if not self._shoots.synced or self._absence():
            return True  # not yet known: which right is needed depends on what is served
        # After a refusal it looks afresh, since an upgrade may have added the subresource.
        subresource = await self._binder.subresource(afresh=not self._granted)
        target = {"group": SHOOT.group, "resource": SHOOT.plural, "subresource": subresource}
        verbs = ["update", "patch"]
        granted = await self._rights.allows_somewhere(verbs, self._namespaces, **target)
        if granted and not self._granted:
            self._regained()
        self._granted = granted
        return granted
