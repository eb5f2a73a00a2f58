"""Turns queues on for input that is plainly meant for Volcano."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from moorage.config.model import Configuration
from moorage.config.volcano import VolcanoSettings
from moorage.files.documents import Document
from moorage.simulate.findings import Findings
from moorage.simulate.manifests import Body, objects_in, value_at
from moorage.snapshot.format import is_snapshot


def with_volcano_if_needed(
    configuration: Configuration, documents: Iterable[Document], findings: Findings
) -> Configuration:
    settings = VolcanoSettings()
    unheard = Findings()  # faults are reported when the documents are read in earnest
    bodies = (body for each in documents for _, body in objects_in(each.value, "", {}, unheard))
    if not any(_is_for_volcano(body, settings) for body in bodies):
        return configuration
    findings.note(
        "Volcano's built-in conf schedules the pods that name it",
        "pass --config for another conf",
    )
    return replace(configuration, scheduler=replace(configuration.scheduler, volcano=settings))


def _is_for_volcano(body: Body, settings: VolcanoSettings) -> bool:
    if is_snapshot(body) and isinstance(lists := body.get("lists"), list):
        filled = (value_at(each, "apiVersion") for each in lists if value_at(each, "items"))
        return any(_is_for_volcano({"apiVersion": str(api)}, settings) for api in filled)
    is_own_kind = body.get("apiVersion", "").partition("/")[0].endswith(".volcano.sh")
    return is_own_kind or _names_one_of(body.get("spec"), settings.scheduler_names)


def _names_one_of(spec: Any, schedulers: Sequence[str]) -> bool:
    """Operators keep their pods' specs at any depth."""
    if isinstance(spec, list):
        return any(_names_one_of(each, schedulers) for each in spec)
    if not isinstance(spec, dict):
        return False
    if spec.get("schedulerName") in schedulers or spec.get("batchScheduler") in schedulers:
        return True
    return "containers" not in spec and _names_one_of(list(spec.values()), schedulers)
