"""What the checks find. As JSON this is a public format: add keys, never rename them."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

FORMAT = "moorage.diagnosis/v1"

Severity = Literal["note", "warning", "failure"]
Status = Literal["ok", "skipped", "warning", "failure"]


class Finding(msgspec.Struct, frozen=True):
    severity: Severity
    message: str
    fix: str = ""  # empty if the message has it, or if nothing need be done


class Check(msgspec.Struct, frozen=True):
    name: str
    status: Status
    summary: str
    findings: list[Finding] = []


class Outcome(msgspec.Struct, frozen=True):
    """What a check that ran gives."""

    summary: str
    findings: list[Finding] = []
    manifests: list[dict[str, Any]] = []

    def as_check(self, name: str) -> Check:
        status = worst(each.severity for each in self.findings)
        return Check(name, status, self.summary, self.findings)


class Diagnosis(msgspec.Struct, frozen=True):
    format: str
    status: Status
    checks: list[Check]
    manifests: list[dict[str, Any]]  # RBAC that grants what is missing


def worst(levels: Iterable[Severity | Status]) -> Status:
    found = set(levels)
    return "failure" if "failure" in found else "warning" if "warning" in found else "ok"
