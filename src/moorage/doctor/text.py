"""A diagnosis for a terminal."""

from moorage.doctor.report import Diagnosis
from moorage.files.text import printable
from moorage.files.writer import dump_yaml_documents

_MARGIN = " " * 9


def as_text(diagnosis: Diagnosis) -> str:
    lines = []
    for check in diagnosis.checks:
        lines.append(f"{check.status:{len(_MARGIN)}}{check.name}: {printable(check.summary)}")
        for finding in check.findings:
            first, *rest = map(printable, finding.message.split("\n"))
            lines.append(f"{_MARGIN}- {finding.severity}: {first}")
            lines += [f"{_MARGIN}  {line}" for line in rest]
            if finding.fix:
                lines.append(f"{_MARGIN}  fix: {printable(finding.fix)}")
    if diagnosis.manifests:
        lines += ["", "To grant what is missing, give this to `kubectl apply -f -`:", "---"]
        lines.append(dump_yaml_documents(diagnosis.manifests).rstrip())
    return "\n".join(lines)
