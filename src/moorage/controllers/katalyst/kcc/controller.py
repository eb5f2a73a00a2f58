"""Checks agents' configuration, and tells each node's CNC which of it applies there."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from moorage.api.katalyst.configs import KCC, KCC_FINALIZERS, NPD, KatalystCustomConfig, Target
from moorage.api.katalyst.nodes import CNC, ConfigType, CustomNodeConfig, TargetConfig
from moorage.api.katalyst.targets import parse_resource
from moorage.controllers.context import Context
from moorage.controllers.katalyst.finalizers import set_finalizers
from moorage.controllers.katalyst.kcc.claims import config_hash
from moorage.controllers.katalyst.kcc.node_index import NodeIndex
from moorage.controllers.katalyst.kcc.offers import Offers
from moorage.controllers.katalyst.kcc.rollout import Rollout
from moorage.controllers.katalyst.kcc.settings import KccArgs
from moorage.controllers.katalyst.kcc.target_type import TargetType
from moorage.controllers.katalyst.kcc.verdicts import (
    VALID,
    Verdict,
    in_charge,
    judge_kcc,
    status_changes,
)
from moorage.controllers.katalyst.needs import Needs
from moorage.controllers.katalyst.writes import checked
from moorage.controllers.loop import Loop
from moorage.controllers.status_writer import StatusWriter
from moorage.kube import discovery
from moorage.kube.informer import wait_whole
from moorage.runtime.controller import Requeue

# The one type that needs no KCC: each NodeProfileDescriptor is for the node of its name.
NPD_TYPE = ConfigType(NPD.group, NPD.api_version.rpartition("/")[2], NPD.plural)


class TargetKey(NamedTuple):
    type: ConfigType
    key: str


Key = ConfigType | TargetKey | str  # a type with its KCCs, one target, or a CNC's name

_NOT_SERVED = "TargetTypeNotExist"
_RECHECK_SECONDS = 600.0  # no event comes when a CRD that has no objects is removed


class Kcc:
    delay = 0.1  # objects applied together should be judged together
    discovery_seconds = 5.0
    progress_seconds = 1.0  # between a target's counts of nodes, while those change

    def __init__(self, context: Context) -> None:
        args: KccArgs = context.choice.args
        self._context, self._client = context, context.manager.client
        self._allowed_groups = args.allowed_groups
        self._loop: Loop[Key] = Loop(
            context, checked(context, self._reconcile), self._every_key, self.delay
        )
        self._needs = Needs(context, self._loop.wake_all)
        self._kccs, self._cncs = self._needs.informer(KCC), self._needs.informer(CNC)
        self._kcc_status = StatusWriter(self._client, KCC)
        self._cnc_status = StatusWriter(self._client, CNC)
        self._nodes = NodeIndex(self._cncs.store)
        self._types: dict[ConfigType, TargetType] = {}
        self._rollouts: dict[ConfigType, Rollout] = {}  # for the types whose targets are known
        self._needs.any_of(lambda: (targets.informer for targets in self._types.values()))
        self._kccs.subscribe(self._kcc_changed)
        self._cncs.subscribe(self._cnc_changed)
        self._profiles = self._needs.informer(NPD, essential=False) if args.node_profiles else None
        if self._profiles:
            self._profiles.subscribe(self._profile_changed)

    def _every_key(self) -> Iterator[Key]:
        yield from (kcc.spec.target_type for kcc in self._kccs.store.values())
        yield from self._cncs.store

    def _kcc_changed(
        self, old: KatalystCustomConfig | None, new: KatalystCustomConfig | None
    ) -> None:
        known = {*self._types, *(kcc.spec.target_type for kcc in self._kccs.store.values())}
        for kcc in filter(None, (old, new)):
            self._kcc_status.changed(kcc.key)
            for type in {kcc.spec.target_type, *known}:
                if _same_objects(type, kcc.spec.target_type):
                    self._loop.wake(type)

    def _cnc_changed(self, old: CustomNodeConfig | None, new: CustomNodeConfig | None) -> None:
        if cnc := new or old:
            self._cnc_status.changed(cnc.key)
            if self._nodes.changed(old, new):
                self._loop.wake(cnc.key, at_once=True)
                for type in self._rollouts:
                    self._roll_out(type, [cnc.key])

    def _profile_changed(self, old: Target | None, new: Target | None) -> None:
        if profile := new or old:
            self._loop.wake(profile.key)

    def _target_changed(self, type: ConfigType, key: str) -> None:
        self._loop.wake(type)
        self._loop.wake(TargetKey(type, key), at_once=True)

    async def _reconcile(self, key: Key) -> Requeue | None:
        if isinstance(key, ConfigType):
            return await self._reconcile_type(key)
        if isinstance(key, str):
            await self._reconcile_node(key)
        elif targets := self._types.get(key.type):
            return await targets.reconcile(key.key, self._rollouts.get(key.type))
        return None

    async def _reconcile_type(self, type: ConfigType) -> Requeue | None:
        served = VALID
        if any(self._is_ours(kcc, type) for kcc in self._kccs.store.values()):
            served = await self._follow(type)
        await wait_whole(self._kccs)
        kccs = [k for k in self._kccs.store.values() if _same_objects(k.spec.target_type, type)]
        rulers = in_charge(kccs)
        if rulers and not any(self._is_ours(kcc, type) for kcc in rulers):
            self._let_go(type)  # the objects are served under another version, or by another
        if not rulers and type in self._types and not _is_followed(self._types[type]):
            self._let_go(type)
        targets = self._types.get(type)
        if targets and not self._is_loaded(type, targets):
            return Requeue(self.discovery_seconds if targets.informer.last_error else self.delay)
        for key in targets.judge(rulers) if targets else ():
            self._loop.wake(TargetKey(type, key), at_once=True)
        if targets and rulers:
            self._publish(type, targets.offers())
        else:
            registered = any(kcc.spec.target_type == type for kcc in kccs)
            self._publish(type, None if registered or not self._kccs.served else Offers({}))
        ours = [kcc for kcc in kccs if self._is_ours(kcc, type)]
        for kcc in ours:
            needed = bool(targets and targets.informer.store and kcc in rulers)
            held = needed or not kcc.metadata.deletion_timestamp
            if not await set_finalizers(self._client, KCC, kcc, KCC_FINALIZERS, held=held):
                invalid = targets.invalid() if targets else ()
                await self._write_status(kcc, judge_kcc(kcc, rulers, served), invalid)
        if not ours:
            return None
        return Requeue(self.discovery_seconds if served.reason == _NOT_SERVED else _RECHECK_SECONDS)

    def _is_ours(self, kcc: KatalystCustomConfig, type: ConfigType) -> bool:
        return kcc.spec.target_type == type and self._context.selects(kcc.metadata.labels)

    async def _follow(self, type: ConfigType) -> Verdict:
        """Watch the type's objects, or say why that can't be done."""
        if _same_objects(type, NPD_TYPE):
            message = (
                "spec.targetType: this one needs no KCC; see --kcc-default-gvrs (nodeProfiles)"
            )
            return Verdict("TargetTypeNotAllowed", message)
        if type.group not in self._allowed_groups:
            allowed = ", ".join(self._allowed_groups) or "none"
            message = f"spec.targetType.group: the controller allows only these groups: {allowed}"
            return Verdict("TargetTypeNotAllowed", message)
        if type in self._types and self._types[type].informer.served:
            return VALID
        self._let_go(type)
        try:
            api_version, plural = parse_resource(_name(type))
        except ValueError:
            message = "spec.targetType: write a plural in lower case, and a version like v1alpha1"
            return Verdict(_NOT_SERVED, message)
        served = await discovery.resources(self._client, api_version)
        if f"{plural}/status" not in served:  # without that, each status would be a new generation
            fix = "give its CRD a status subresource" if plural in served else "install its CRD"
            return Verdict(_NOT_SERVED, f"spec.targetType: {_name(type)} can't be used; {fix}")
        watch = self._context.manager.discovered.of
        informer = await watch(api_version, served[plural].kind, Target)
        if informer is None or not informer.served:
            return Verdict(_NOT_SERVED, f"spec.targetType: {_name(type)} is not served yet")
        changed = partial(self._target_changed, type)
        self._types[type] = TargetType(self._client, type, informer, changed)
        return VALID

    def _let_go(self, type: ConfigType) -> None:
        if targets := self._types.pop(type, None):
            targets.close()
            self._needs.have(_objects_of(type))

    def _is_loaded(self, type: ConfigType, targets: TargetType) -> bool:
        what = _objects_of(type)
        if targets.informer.synced:
            self._needs.have(what)
        elif targets.informer.last_error:
            self._needs.lack(what, "allow list and watch on them")
        return _is_followed(targets) and targets.informer.whole

    def _publish(self, type: ConfigType, offers: Offers | None) -> None:
        """With None, nodes keep whatever they have of this type."""
        rollout = self._rollouts.pop(type, None)
        if offers is None:
            return
        if rollout is None:
            rollout, names = Rollout(type), set(self._cncs.store)
        else:
            changed = offers.differences(rollout.offers)
            names = {name for each in changed for name in self._nodes.concerned(type, *each)}
        self._rollouts[type], rollout.offers = rollout, offers
        self._roll_out(type, names)

    def _roll_out(self, type: ConfigType, names: Iterable[str]) -> None:
        nodes, targets = self._rollouts[type].update({n: self._served(n) for n in sorted(names)})
        for name in nodes:
            self._loop.wake(name, at_once=True)
        for key in targets:
            self._loop.queue.add_after(TargetKey(type, key), self.progress_seconds)

    def _served(self, name: str) -> CustomNodeConfig | None:
        cnc = self._cncs.store.get(name)
        if cnc is None or cnc.metadata.deletion_timestamp:
            return None
        return cnc if self._context.selects(cnc.metadata.labels) else None

    async def _write_status(
        self, kcc: KatalystCustomConfig, verdict: Verdict, invalid: tuple[str, ...]
    ) -> None:
        changes = status_changes(kcc.status, kcc.metadata.generation, verdict, time.time())
        if invalid != kcc.status.invalid_target_config_list:
            changes["invalidTargetConfigList"] = invalid or None
        await self._kcc_status.write(kcc, changes)

    async def _reconcile_node(self, name: str) -> None:
        cnc = self._served(name)
        if cnc is None or not self._kccs.served:
            return
        listed = cnc.status.katalyst_custom_config_list
        registered = {kcc.spec.target_type for kcc in self._kccs.store.values()}
        entries = {each.config_type: each for each in listed if each.config_type in registered}
        for type, rollout in self._rollouts.items():
            if type in registered and (entry := rollout.choose(cnc, entries.pop(type, None))):
                entries[type] = entry
        if self._profiles and not self._profiles.served:
            entries |= {each.config_type: each for each in listed if each.config_type == NPD_TYPE}
        elif self._profiles:
            entries.pop(NPD_TYPE, None)
            if profile := self._profiles.store.get(name):
                entries[NPD_TYPE] = _profile_entry(profile)
        if (wanted := tuple(sorted(entries.values()))) != listed:
            await self._cnc_status.write(cnc, {"katalystCustomConfigList": wanted or None})


def build(context: Context) -> None:
    Kcc(context)


def _is_followed(targets: TargetType) -> bool:
    return targets.informer.synced and targets.informer.served


def _name(type: ConfigType) -> str:
    return f"{type.resource}.{type.version}.{type.group}"


def _objects_of(type: ConfigType) -> str:
    return f"the objects of {_name(type)}"


def _same_objects(first: ConfigType, second: ConfigType) -> bool:
    return (first.group, first.resource) == (second.group, second.resource)


def _profile_entry(profile: Target) -> TargetConfig:
    return TargetConfig(NPD_TYPE, "", profile.key, config_hash(profile.status or None))
