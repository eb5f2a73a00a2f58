"""Who else, by their Leases and events, does the work that a configuration would."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from moorage.api.meta import Kind, Model, Object, parse_time
from moorage.compat import scheduler_plugins_flags
from moorage.compat.gardener import translate as gardener
from moorage.compat.katalyst import flags as katalyst
from moorage.compat.kube_scheduler.model import DEFAULT_SCHEDULER
from moorage.config.controllers import chosen_controllers
from moorage.config.election import leaders_work
from moorage.config.model import Configuration
from moorage.controllers import registry
from moorage.doctor.report import Finding
from moorage.kube.client import Client
from moorage.kube.errors import Forbidden, NotFound
from moorage.runtime import election, lease_work

_CLOCK_SLACK_SECONDS = 30  # a Lease's times are by its holder's clock
_RECENT_SECONDS = 600
_NOT_NODES = "metadata.namespace!=kube-node-lease"


class _LeaseSpec(Model, frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None


class Lease(Object, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()

    def is_live(self, now: float) -> bool:
        lasts = (self.spec.lease_duration_seconds or 0) + _CLOCK_SLACK_SECONDS
        return bool(self.spec.holder_identity) and now < _time(self.spec.renew_time) + lasts

    def __str__(self) -> str:
        return f"the Lease {self.key} is held by {self.spec.holder_identity}"


class _Source(Model, frozen=True):
    component: str = ""


class Event(Object, frozen=True):
    reporting_component: str = ""
    reporting_instance: str = ""
    source: _Source = _Source()
    event_time: str | None = None
    last_timestamp: str | None = None


_LEASE = Kind(election.LEASE.api_version, "Lease", "leases", Lease)
_EVENT = Kind("v1", "Event", "events", Event)


@dataclass(frozen=True)
class _Program:
    """What the holder of a Lease with a stock name usually does."""

    namespace: str
    scheduler_name: str = ""
    controllers: tuple[str, ...] = ()


_STOCK = {
    "kube-scheduler": _Program("kube-system", DEFAULT_SCHEDULER),
    "moorage": _Program("kube-system", "moorage"),
    "volcano": _Program("volcano-system", "volcano"),
    "vc-controller-manager": _Program("volcano-system", "", ("volcano-podgroup", "volcano-queue")),
    scheduler_plugins_flags.LEASE: _Program(
        "kube-system", "", (registry.POD_GROUP_STATUS, registry.QUOTA_STATUS)
    ),
    gardener.LEASE: _Program(gardener.LEASE_NAMESPACE, "", (registry.SHOOT,)),
    katalyst.PROGRAM: _Program("kube-system", "", registry.KATALYST),
}


async def read_leases(client: Client, configuration: Configuration) -> tuple[list[Lease], bool]:
    """And whether those are all. An account that may not list them may still get a few."""
    with suppress(Forbidden):
        return await client.list(_LEASE, field_selector=_NOT_NODES), True
    own = configuration.leader_election
    places = [(own.lease_name, own.lease_namespace)]
    places += [(name, program.namespace) for name, program in _STOCK.items()]
    leases = []
    for name, namespace in dict.fromkeys(places):
        with suppress(Forbidden, NotFound):
            leases.append(await client.get(_LEASE, name, namespace))
    return leases, False


async def read_bindings(client: Client) -> list[Event]:
    return await client.list(_EVENT, field_selector="reason=Scheduled")


class Leaders:
    """The live Leases, as they bear on one configuration."""

    def __init__(self, configuration: Configuration, leases: Sequence[Lease], now: float) -> None:
        scheduler, settings = configuration.scheduler, configuration.leader_election
        self._names = scheduler.scheduler_names if scheduler.enabled else []
        self._controllers = [choice.name for choice in chosen_controllers(configuration)]
        self._work, self._settings = leaders_work(configuration), settings
        self._now = now
        own_key = settings.lease if settings.enabled else None
        live = [lease for lease in leases if lease.is_live(now)]
        self._own = next((lease for lease in live if lease.key == own_key), None)
        self._others = [lease for lease in live if lease is not self._own]

    @property
    def other_schedulers(self) -> list[Lease]:
        """Those that serve other names."""
        names = ((lease, _STOCK.get(lease.metadata.name)) for lease in self._others)
        return [
            lease
            for lease, program in names
            if program and program.scheduler_name not in ("", *self._names)
        ]

    def findings(self) -> Iterator[Finding]:
        if self._own:
            yield self._standing_by(self._own)
        for lease in self._others:
            name = lease.metadata.name
            program = _STOCK.get(name, _Program("", name))  # a scheduler's is named after it
            if program.scheduler_name in self._names:
                message = f'{lease}, so "{program.scheduler_name}" would be served twice'
                fix = (
                    "choose another schedulerName, stop that program, or share its Lease, so that "
                    "only the holder does any work: set leaderElection to {enabled: true, "
                    f"leaseNamespace: {lease.metadata.namespace}, leaseName: {name}}}"
                )
                yield Finding("failure", message, fix)
            elif both := [each for each in self._controllers if each in program.controllers]:
                message = f"{lease}, which may be doing the work of {', '.join(both)} too"
                # Sharing this Lease would halt either our scheduler or its other controllers.
                off = ", ".join(f"-{each}" for each in both)
                fix = f"turn that work off there, or put {off} first in controllers.run"
                yield Finding("warning", message, fix)

    def _standing_by(self, lease: Lease) -> Finding:
        holder = lease.spec.holder_identity or ""
        undone = lease_work.left_undone(lease.metadata.annotations, holder, self._work)
        if not undone:
            return Finding("note", f"{lease}; a new replica would stand by")
        why, fix = lease_work.complaint(undone)
        is_stranger = lease_work.is_another_install(undone, self._work, self._settings)
        return Finding("failure" if is_stranger else "warning", f"{lease}, and {why}", fix)

    def unelected(self, events: Sequence[Event]) -> Iterator[Finding]:
        """Recent bindings under our names by anyone but our Lease's holder."""
        since, holder = self._now - _RECENT_SECONDS, None
        if self._own:
            since = max(since, _time(self._own.spec.acquire_time))
            holder = (self._own.spec.holder_identity or "").rpartition("_")[0]
        binders: dict[str, set[str]] = {}
        for event in events:
            name = event.reporting_component or event.source.component
            host = event.reporting_instance.removeprefix(f"{name}-")
            is_recent = _time(event.event_time or event.last_timestamp) > since
            # An instance's name may be cut short, or absent.
            if name in self._names and is_recent and not (holder and holder.startswith(host)):
                binders.setdefault(name, set()).add(host or "an unknown host")
        for name, hosts in binders.items():
            yield Finding(
                "warning",
                f'pods of "{name}" were bound in the last {_RECENT_SECONDS // 60} minutes from '
                f"{', '.join(sorted(hosts))}, with no Lease shared with this configuration",
                "stop that scheduler first, or give both the same Lease",
            )


def _time(text: str | None) -> float:
    try:
        return parse_time(text or "")
    except ValueError:
        return 0
