"""Whether the server's release is one that moorage is tested with."""

import re

from moorage.compat.kube_scheduler.gates import KUBERNETES_VERSION
from moorage.doctor.report import Finding, Outcome

OLDEST_TESTED = "1.29"

_RELEASE = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})")


def check_version(version: str) -> Outcome:
    summary, release = f"Kubernetes {version}", _release(version)
    tested = f"moorage is tested with {OLDEST_TESTED} to {KUBERNETES_VERSION}"
    if not release:
        problem = "that version cannot be read"
    elif release < _release(OLDEST_TESTED):
        problem = "this server is older"
    elif release > _release(KUBERNETES_VERSION):
        problem = f"it places pods by the rules of {KUBERNETES_VERSION} on newer servers too"
    else:
        return Outcome(summary)
    fix = "try it with --shadow first"
    return Outcome(summary, [Finding("warning", f"{tested}, and {problem}", fix)])


def _release(version: str) -> tuple[int, ...]:
    found = _RELEASE.match(version)
    return tuple(map(int, found.groups())) if found else ()
