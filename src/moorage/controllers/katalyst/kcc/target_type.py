"""The targets of one type: what was last concluded about them, and their own writes."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import ValidationError, to_builtins

from moorage.api.decode import convert
from moorage.api.katalyst.configs import (
    HASH_ANNOTATION,
    TARGET_FINALIZERS,
    ConfigStatus,
    KatalystCustomConfig,
    Target,
)
from moorage.api.katalyst.nodes import ConfigType, TargetConfig
from moorage.controllers.katalyst.finalizers import set_finalizers
from moorage.controllers.katalyst.kcc.claims import Claim, claim_of, own_status
from moorage.controllers.katalyst.kcc.offers import Offer, Offers
from moorage.controllers.katalyst.kcc.rollout import Rollout
from moorage.controllers.katalyst.kcc.verdicts import VALID, Verdict, judge_targets, status_changes
from moorage.controllers.status_writer import StatusWriter
from moorage.kube.client import Client
from moorage.kube.errors import Conflict, NotFound
from moorage.kube.informer import Informer
from moorage.runtime.controller import Requeue

_LONGEST_TIMER = 3600.0  # the wall clock may be set meanwhile


class TargetType:
    def __init__(
        self,
        client: Client,
        type: ConfigType,
        informer: Informer[Target],
        changed: Callable[[str], None],
    ) -> None:
        """`changed` is told the key of each target that comes, changes or goes."""
        self.informer = informer
        self._client, self._type, self._changed = client, type, changed
        self._status = StatusWriter(client, informer.kind)
        self._claims: dict[str, Claim] = {}  # of the live targets
        self._unjudged: set[str] = set()  # the keys whose claims are newer than the verdicts
        self._rules: object = None
        self._registered = False
        self._verdicts: dict[str, Verdict] = {}
        informer.subscribe(self._target_changed)

    def close(self) -> None:
        self.informer.unsubscribe(self._target_changed)

    def judge(self, rulers: Sequence[KatalystCustomConfig]) -> set[str]:
        """Returns the keys of the targets that may now need a write."""
        rules = [(kcc.key, kcc.spec) for kcc in rulers]
        if not self._unjudged and rules == self._rules:
            return set()
        before, self._verdicts = self._verdicts, judge_targets(rulers, self._claims)
        changed = {key for key, verdict in self._verdicts.items() if before.get(key) != verdict}
        changed, self._unjudged = changed | self._unjudged, set()
        self._rules, self._registered = rules, bool(rulers)
        return changed

    def invalid(self) -> tuple[str, ...]:
        return tuple(sorted(key for key, verdict in self._verdicts.items() if verdict != VALID))

    def offers(self) -> Offers:
        """Call this just after `judge`."""
        return Offers({key: Offer(claim, self._entry(key)) for key, claim in self._claims.items()})

    async def reconcile(self, key: str, rollout: Rollout | None) -> Requeue | None:
        """Until a target's change is judged, this does nothing."""
        target = self.informer.store.get(key)
        if target is None or key in self._unjudged:
            return None
        meta, kind = target.metadata, self.informer.kind
        claim, verdict = self._claims.get(key), self._verdicts.get(key)
        if claim is None or verdict is None:
            await set_finalizers(self._client, kind, target, TARGET_FINALIZERS, held=False)
            return None
        left = claim.expires - time.time() if claim.expires and self._registered else None
        if left is not None and left <= 0:
            with suppress(NotFound, Conflict):  # its lastDuration may just have been raised
                await self._client.delete(
                    kind, meta.name, meta.namespace, version=meta.resource_version
                )
            return None
        digest = {HASH_ANNOTATION: claim.hash} if verdict == VALID else None
        # Without a KCC, the next process would not know of this type, and so could not let go.
        if not await set_finalizers(
            self._client, kind, target, TARGET_FINALIZERS, held=self._registered, annotations=digest
        ):
            changes = _status_changes(target, verdict, time.time())
            if verdict == VALID and rollout:
                progress = to_builtins(rollout.progress(key))
                changes |= {
                    k: value for k, value in progress.items() if target.status.get(k) != value
                }
            await self._status.write(target, changes)
        return None if left is None else Requeue(min(left, _LONGEST_TIMER))

    def _entry(self, key: str) -> TargetConfig | None:
        """An agent fetches a target as soon as its node names it, so the target must be ready."""
        target, digest = self.informer.store[key], self._claims[key].hash
        meta = target.metadata
        if self._verdicts[key] != VALID or meta.annotations.get(HASH_ANNOTATION) != digest:
            return None
        if _status_changes(target, VALID, 0):
            return None
        return TargetConfig(self._type, meta.namespace, meta.name, digest)

    def _target_changed(self, old: Target | None, new: Target | None) -> None:
        target = new or old
        assert target is not None
        if new is None or new.metadata.deletion_timestamp:
            self._claims.pop(target.key, None)
            self._unjudged.add(target.key)
        elif old is None or _inputs(old) != _inputs(new):
            self._claims[target.key] = claim_of(new)
            self._unjudged.add(target.key)
        self._status.changed(target.key)
        self._changed(target.key)


def _inputs(target: Target) -> object:
    return target.metadata.generation, own_status(target)


def _status_changes(target: Target, verdict: Verdict, now: float) -> dict[str, Any]:
    try:
        status = convert(target.status, ConfigStatus)
    except ValidationError:  # anyone's CRD may define it
        status = ConfigStatus()
    return status_changes(status, target.metadata.generation, verdict, now)
