"""Carries out the writes that plugins need between a pod's placement and its binding.

Plugins do no I/O, so each hands its write over as data. A write may take as long as it needs, and
is cancelled if the pod goes or the process stops.
"""

from dataclasses import dataclass, field

from moorage.api.versions import Features
from moorage.custom.stages import BindHook
from moorage.engine import PodError
from moorage.engine.decisions import Placement
from moorage.kube.client import Client
from moorage.kube.informer import Informers
from moorage.plugins.devices.writes import BookClaims
from moorage.plugins.volcano.devices.deviceshare.ledger import AssignCards
from moorage.plugins.volumes.work import VolumeWork
from moorage.scheduler.binding_conditions import BindingConditions
from moorage.scheduler.devices import book_claims
from moorage.scheduler.reporter import Reporter
from moorage.scheduler.volcano.cards import NodeLocks, assign_cards
from moorage.scheduler.volumes import bind_volumes


@dataclass
class GangState:
    """What a gang's members share, since none is bound until the writes of all have succeeded."""

    node_locks: NodeLocks = field(default_factory=dict)


class PreBind:
    def __init__(
        self, client: Client, informers: Informers, reporter: Reporter, features: Features
    ) -> None:
        self._client = client
        self._informers = informers
        self._reporter = reporter
        self._conditions = BindingConditions(informers)
        self._nominates = features.on("NominatedNodeNameForExpectation")

    async def run(self, placement: Placement, gang_state: GangState) -> None:
        """A pod that is placed alone has a state to itself. Raises `PodError` or `KubeError`."""
        client, informers, pod = self._client, self._informers, placement.pod
        if self._nominates:
            await self._reporter.pre_bind_started(placement)
        for work in placement.pre_bind_writes:
            match work:
                case VolumeWork():
                    await bind_volumes(work, client)
                case BookClaims():
                    await book_claims(work, client, informers, pod)
                    if work.awaited and not client.dry_run:
                        self._reporter.awaits_devices(placement)
                        await self._conditions.wait(work)
                case AssignCards():
                    await assign_cards(work, client, informers, pod, gang_state.node_locks)
                case BindHook():
                    await self._call_hook(work)
                case _:
                    raise TypeError(f"no pre-bind write is known for {type(work).__name__}")

    async def _call_hook(self, work: BindHook) -> None:
        if self._client.dry_run:  # a user's `before_bind` may well write somewhere
            return
        try:
            await work.runner.call_aside("before_bind", work.pod, work.node)
        except PodError as error:
            raise PodError(f'running plugin "{work.runner.source.name}": {error}') from None
