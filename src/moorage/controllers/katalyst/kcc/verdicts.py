"""Whether a KCC is valid, whether its targets are, and how that is written in their status."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from moorage.api.katalyst.conditions import Condition, stamped
from moorage.api.katalyst.configs import ConfigStatus, KatalystCustomConfig
from moorage.api.selectors import Selector
from moorage.controllers.katalyst.kcc.claims import Claim
from moorage.controllers.katalyst.kcc.overlap import overlapping

_LONGEST_MESSAGE = 1000


class Verdict(NamedTuple):
    reason: str
    message: str = ""


VALID = Verdict("Normal")


def in_charge(kccs: Sequence[KatalystCustomConfig]) -> list[KatalystCustomConfig]:
    """Of the KCCs of one type. One that is being deleted counts only until another is there."""
    return [kcc for kcc in kccs if not kcc.metadata.deletion_timestamp] or list(kccs)


def judge_kcc(
    kcc: KatalystCustomConfig, rulers: Sequence[KatalystCustomConfig], of_its_type: Verdict
) -> Verdict:
    if of_its_type != VALID:
        return of_its_type
    if kcc.metadata.deletion_timestamp:
        return Verdict("Terminating", "it stays until every object of its type is deleted")
    if others := sorted(other.key for other in rulers if other.key != kcc.key):
        message = f"spec.targetType: {others[0]} has this type too; delete one of them"
        return Verdict("TargetTypeOverlap", message)
    priorities = Counter(each.priority for each in kcc.spec.node_label_selector_allowed_key_list)
    if repeated := [priority for priority, count in priorities.items() if count > 1]:
        return Verdict(
            "PrioritySelectorKeyInvalid",
            f"spec.nodeLabelSelectorAllowedKeyList: priority {repeated[0]} is listed more than "
            "once; merge its entries",
        )
    return VALID


def judge_targets(
    rulers: Sequence[KatalystCustomConfig], claims: Mapping[str, Claim]
) -> dict[str, Verdict]:
    """`claims` holds every live target of one type, by key."""
    if len(rulers) != 1:
        message = f"{len(rulers)} KatalystCustomConfigs have this targetType; there must be one"
        return dict.fromkeys(claims, Verdict("MatchMoreOrLessThanOneKCC", message))
    faults = {key: claim.fault or _forbidden(claim, rulers[0]) for key, claim in claims.items()}
    for key, fault in _overlaps({key: claims[key] for key in sorted(claims) if not faults[key]}):
        faults[key] = faults[key] or fault
    return {key: _verdict(claims[key], fault) for key, fault in faults.items()}


def status_changes(
    status: ConfigStatus, generation: int, verdict: Verdict, now: float
) -> dict[str, Any]:
    """A merge patch, which is empty if the status says this already."""
    changes: dict[str, Any] = {}
    if status.observed_generation != generation:
        changes["observedGeneration"] = generation
    valid = stamped([Condition.of("Valid", verdict == VALID, *verdict)], status.conditions, now)
    if valid[0] not in status.conditions:
        others = (each for each in status.conditions if each.type != "Valid")
        changes["conditions"] = (*others, *valid)
    return changes


def _verdict(claim: Claim, fault: str) -> Verdict:
    if fault:
        return Verdict("ValidateFailed", fault[:_LONGEST_MESSAGE])
    if claim.canaries(0) is None:
        message = "spec.updateStrategy.rollingUpdate.canary: write it like 3 or 10%"
        return Verdict("CalculateCanaryCutoffFailed", message)
    return VALID


def _forbidden(claim: Claim, kcc: KatalystCustomConfig) -> str:
    if claim.form != "selector":
        return ""
    place = f"nodeLabelSelectorAllowedKeyList of KatalystCustomConfig {kcc.key}"
    entries = kcc.spec.node_label_selector_allowed_key_list
    lists = [each.key_list for each in entries if each.priority == claim.priority]
    if not lists:
        return f"spec.priority: {claim.priority} is not allowed; add it to {place}"
    if keys := sorted({requirement.key for requirement in claim.selector}.difference(*lists)):
        return (
            f"spec.nodeLabelSelector: priority {claim.priority} may not select by "
            f"{', '.join(keys)}; add that to {place}"
        )
    return ""


def _overlaps(claims: Mapping[str, Claim]) -> Iterator[tuple[str, str]]:
    by_node: defaultdict[str, list[str]] = defaultdict(list)
    by_priority: defaultdict[int, dict[str, Selector]] = defaultdict(dict)
    for key, claim in claims.items():
        for node in sorted(claim.nodes):
            by_node[node].append(key)
        if claim.form == "selector":
            by_priority[claim.priority][key] = claim.selector
    for key, other in _rivals([key for key, claim in claims.items() if claim.form == "global"]):
        yield key, f"{other} is for every node too; delete one, or give one a nodeLabelSelector"
    for node, keys in by_node.items():
        for key, other in _rivals(keys):
            yield key, f"spec.ephemeralSelector.nodeNames: {other} has {node} too; keep it in one"
    for selectors in by_priority.values():
        for first, second, labels in overlapping(selectors):
            example = ",".join(map("=".join, labels.items())) or "no labels"
            for key, other in _rivals((first, second)):
                fault = f"spec.nodeLabelSelector: a node with {example} would match {other} too"
                yield key, f"{fault}; narrow a selector, or change a priority"


def _rivals(keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """If there are several, each with one of the others."""
    if len(keys) > 1:
        yield from ((key, keys[key == keys[0]]) for key in keys)
