"""Turns queues on for input that is plainly meant for Volcano."""

from collections.abc import Iterable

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
    pod = value_at(body, "spec", "template") or body
    is_own_kind = body.get("apiVersion", "").partition("/")[0].endswith(".volcano.sh")
    return is_own_kind or value_at(pod, "spec", "schedulerName") in settings.scheduler_names
