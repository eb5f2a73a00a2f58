"""What one target asks for, judged without regard to any other object."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from moorage.api import selectors
from moorage.api.decode import without_nulls
from moorage.api.duration import seconds
from moorage.api.katalyst.configs import Progress, Target, TargetSpec
from moorage.files.strict import find_faults

# Go's encoder escapes these, and equal hashes spare agents a reload when moorage takes over.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_COMMON_STATUS = {
    "conditions",
    "observedGeneration",
    "collisionCount",
    *Progress.__struct_encode_fields__,
}
_CANARY = re.compile(r"([+-]?[0-9]{1,10})(%?)")


class Claim(NamedTuple):
    """`form` is None if it is too malformed to say which nodes it is for."""

    form: Literal["global", "selector", "temporary"] | None
    selector: selectors.Selector = ()
    priority: int = 0
    nodes: frozenset[str] = frozenset()
    expires: float | None = None  # in Unix time
    hash: str = ""
    fault: str = ""
    paused: bool = False
    canary: int | str | None = None

    def canaries(self, nodes: int) -> int | None:
        """How many of its `nodes` may be updated. None if `canary` is unreadable."""
        if self.canary is None:
            return nodes
        if not (parts := _CANARY.fullmatch(str(self.canary))):
            return None
        count = int(parts[1]) * nodes // 100 if parts[2] else int(parts[1])
        return max(0, min(count, nodes))


def config_hash(config: object) -> str:
    text = json.dumps(config, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.translate(_ESCAPES).encode()).hexdigest()[:12]


def claim_of(target: Target) -> Claim:
    document = without_nulls({key: value for key, value in target.spec.items() if key != "config"})
    try:
        spec = msgspec.convert(document, TargetSpec)
    except msgspec.ValidationError:
        wrong = find_faults(document, TargetSpec, "spec")
        return Claim(None, fault="; ".join(f"{path}: {message}" for path, message in wrong))
    try:
        digest = config_hash(_payload(target))
    except RecursionError:
        return Claim(None, fault="spec.config: it is nested too deeply; flatten it")
    claim = _reach(spec, target.metadata.creation_timestamp)
    fault = "; ".join(filter(None, [claim.fault, *_mixed_forms(spec)]))
    canary = spec.update_strategy.rolling_update.canary
    return claim._replace(hash=digest, fault=fault, paused=spec.paused, canary=canary)


def own_status(target: Target) -> dict[str, Any]:
    """What the status holds beyond the fields that every type has."""
    return {key: value for key, value in target.status.items() if key not in _COMMON_STATUS}


def _payload(target: Target) -> object:
    config = target.spec.get("config", {})
    own = {f"status/{key}": value for key, value in own_status(target).items()}
    return config | own if isinstance(config, dict) else config


def _reach(spec: TargetSpec, created: str) -> Claim:
    temporary = spec.ephemeral_selector
    if temporary.node_names:
        claim = Claim("temporary", nodes=frozenset(temporary.node_names))
        if not temporary.last_duration:
            return claim
        try:
            duration = seconds(temporary.last_duration, "spec.ephemeralSelector.lastDuration")
        except ValueError as error:
            return claim._replace(fault=str(error))
        return claim._replace(expires=datetime.fromisoformat(created).timestamp() + duration)
    if spec.node_label_selector:
        try:
            return Claim("selector", selectors.parse(spec.node_label_selector), spec.priority)
        except selectors.SelectorError as error:
            return Claim(None, fault=f"spec.nodeLabelSelector: {error}")
    return Claim(None if temporary.last_duration else "global")


def _mixed_forms(spec: TargetSpec) -> Iterator[str]:
    names, duration = spec.ephemeral_selector.node_names, spec.ephemeral_selector.last_duration
    if names and spec.node_label_selector:
        yield "spec.nodeLabelSelector: it can't go with ephemeralSelector.nodeNames; remove one"
    if names and not duration:
        yield "spec.ephemeralSelector.lastDuration: nodeNames needs one; write it like 2h"
    if duration and not names:
        yield "spec.ephemeralSelector.nodeNames: lastDuration needs some; name nodes or remove it"
