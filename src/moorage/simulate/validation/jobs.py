"""Checks on a Job's spec, wherever it stands, and on its status."""

import re
from collections.abc import Iterator

from moorage.files.strict import Fault
from moorage.simulate.manifests import Body
from moorage.simulate.validation import disruption, pods
from moorage.simulate.validation.common import label_selector
from moorage.simulate.validation.native_groups import job_scheduling
from moorage.simulate.validation.rules import (
    Check,
    Rule,
    anything,
    boolean,
    fields,
    integer,
    list_of,
    map_of,
    one_of,
    text_where,
)

_INDEX_RANGES = re.compile(r"(?:[0-9]{1,10}(?:-[0-9]{1,10})?(?:,|\Z))*")

deadline = integer(0, 2**63 - 1)


def _spec(check: Check) -> Rule:
    return fields(
        {
            "selector": label_selector,
            "template": pods.pod_template,
            "parallelism": integer(),
            "completions": integer(),
            "completionMode": one_of("NonIndexed", "Indexed"),
            "suspend": boolean,
            "activeDeadlineSeconds": deadline,
            "manualSelector": boolean,
            "scheduling": job_scheduling,
            **disruption.JOB_FAILURE_FIELDS,
        },
        required="template",
        unread="minReadySeconds revisionHistoryLimit managedBy podReplacementPolicy successPolicy "
        "ttlSecondsAfterFinished",
        check=check,
    )


def _check_in_job_set(spec: Body) -> Iterator[Fault]:
    spec = {"completionMode": "Indexed"} | spec
    if (
        spec["completionMode"] == "Indexed"
        and "completions" not in spec
        and spec.get("parallelism", 1) > 1
    ):
        yield "completions", "is required, since a JobSet's Jobs are indexed; add it"
    yield from disruption.check_job_failure_fields(spec)


job_spec = _spec(disruption.check_job_failure_fields)
job_spec_in_job_set = _spec(_check_in_job_set)

_indexes = text_where(lambda text: None if _INDEX_RANGES.fullmatch(text) else "write it like 1,3-5")
job_status = fields(
    {
        "succeeded": integer(),
        "failed": integer(),
        "conditions": list_of(map_of(anything, anything)),
        "completedIndexes": _indexes,
        "failedIndexes": _indexes,
    },
    unread="*",
)
