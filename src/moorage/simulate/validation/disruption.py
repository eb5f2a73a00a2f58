"""Checks on the fields that say whether a pod may be evicted, and what its Job then does."""

from collections.abc import Iterator
from typing import Any

from moorage.api.disruption import PERCENTAGE
from moorage.files.strict import Fault
from moorage.simulate.manifests import Body
from moorage.simulate.validation.common import label_selector
from moorage.simulate.validation.rules import (
    INT32_MAX,
    Rule,
    Verdict,
    fields,
    integer,
    list_of,
    one_of,
    text,
)


def _count_or_percentage(value: Any, path: str, verdict: Verdict) -> None:
    if type(value) is int:
        integer()(value, path, verdict)
    elif type(value) is not str or not PERCENTAGE.fullmatch(value):
        verdict.refuse(path, "expected a whole number without quotes, or 0% to 100%")


def _check_budget(spec: Body) -> Iterator[Fault]:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield "maxUnavailable", "cannot be set with minAvailable; remove one"


budget_spec = fields(
    {
        "selector": label_selector,
        "minAvailable": _count_or_percentage,
        "maxUnavailable": _count_or_percentage,
        "unhealthyPodEvictionPolicy": one_of("IfHealthyBudget", "AlwaysAllow"),
    },
    check=_check_budget,
)


def _check_rule(rule: Body) -> Iterator[Fault]:
    if ("onExitCodes" in rule) == bool(rule.get("onPodConditions")):
        yield "", "needs either onExitCodes or onPodConditions; give exactly one"


_exit_codes = fields(
    {"operator": one_of("In", "NotIn"), "values": list_of(integer(-INT32_MAX - 1))},
    required="operator values",
    unread="containerName",
)
_condition = fields({"type": text, "status": one_of("True", "False", "Unknown")}, required="type")
_rule = fields(
    {
        "action": one_of("Ignore", "Count", "FailJob", "FailIndex"),
        "onExitCodes": _exit_codes,
        "onPodConditions": list_of(_condition),
    },
    required="action",
    check=_check_rule,
)

JOB_FAILURE_FIELDS: dict[str, Rule] = {
    "backoffLimit": integer(),
    "backoffLimitPerIndex": integer(),
    "maxFailedIndexes": integer(),
    "podFailurePolicy": fields({"rules": list_of(_rule)}),
}


def check_job_failure_fields(spec: Body) -> Iterator[Fault]:
    if "backoffLimitPerIndex" in spec:
        if spec.get("completionMode") != "Indexed":
            yield "backoffLimitPerIndex", 'needs "completionMode: Indexed"; add that'
        return
    if "maxFailedIndexes" in spec:
        yield "maxFailedIndexes", "needs backoffLimitPerIndex; add that"
    for index, rule in enumerate(spec.get("podFailurePolicy", {}).get("rules", ())):
        if rule["action"] == "FailIndex":
            yield f"podFailurePolicy.rules[{index}].action", "needs backoffLimitPerIndex; add that"
