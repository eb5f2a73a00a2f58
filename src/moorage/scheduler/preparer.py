"""All that happens between a pod's placement and its binding."""

from moorage.api.versions import Features
from moorage.engine.decisions import Placement
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.plugins.devices.writes import BookClaims
from moorage.scheduler.binding_conditions import BindingConditions
from moorage.scheduler.preparation import perform
from moorage.scheduler.reporter import Reporter


class Preparer:
    def __init__(
        self, client: Client, informers: Informers, reporter: Reporter, features: Features
    ) -> None:
        self._client = client
        self._informers = informers
        self._reporter = reporter
        self._conditions = BindingConditions(informers)
        self._nominates = features.on("NominatedNodeNameForExpectation")

    async def prepare(self, placement: Placement) -> None:
        """Raises `PodError` or `KubeError`."""
        if self._nominates:
            await self._reporter.about_to_prepare(placement)
        for work in placement.pre_bind_writes:
            await perform([work], self._client, self._informers, placement.pod)
            if isinstance(work, BookClaims) and work.awaited and not self._client.dry_run:
                self._reporter.awaits_devices(placement)
                await self._conditions.wait(work)
