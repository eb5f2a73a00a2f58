"""Takes the free text out of a narrow object, which never had environments or commands."""

import re
from collections.abc import Iterable
from fnmatch import translate
from typing import Any

import msgspec

from moorage.api.meta import Object

# The annotations that built-in rules read. Any other may hold anything, so it is left out.
READ_ANNOTATIONS = (
    "*katalyst.kubewharf.io/*",
    "*volcano.sh/*",
    "alpha.jobset.sigs.k8s.io/*",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "karpenter.sh/do-not-*",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
    "moorage.gang/*",
    "moorage.simulate/*",
    "nvidia.com/*use-gputype",
    "pv.kubernetes.io/*",
    "resource.kubernetes.io/extended-resource-claim",
    "scheduler.alpha.kubernetes.io/preferAvoidPods",
    "scheduling.k8s.io/group-name",
    "sla-waiting-time",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.*kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# A key of a spec, in YAML, in JSON, or in JSON that is quoted inside JSON.
_EMBEDS_A_SPEC = re.compile(r"""\b(?:spec|containers|env|command|args|data)[\\"']*\s*:""")


class Scrubber:
    def __init__(self, patterns: Iterable[str]) -> None:
        """`patterns` match the keys of more annotations to keep, as a shell's would."""
        self._is_wanted = re.compile("|".join(map(translate, [*READ_ANNOTATIONS, *patterns]))).match

    def __call__(self, item: Object) -> dict[str, Any]:
        body: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(item))
        self._scrub(body)
        return body

    def _scrub(self, value: Any) -> None:
        """Templates have metadata too, so this looks at every depth."""
        if type(value) is dict:
            metadata = value.get("metadata")
            annotations = metadata.pop("annotations", {}) if type(metadata) is dict else {}
            if kept := {key: text for key, text in annotations.items() if self._keeps(key, text)}:
                value["metadata"]["annotations"] = kept
            if type(opaque := value.get("opaque")) is dict:
                opaque.pop("parameters", None)  # a device driver's own settings
            if type(conditions := value.get("conditions")) is list:
                for condition in conditions:
                    condition.pop("message", None)
        for part in value.values() if type(value) is dict else value:
            if type(part) in (dict, list):
                self._scrub(part)

    def _keeps(self, key: str, text: str) -> bool:
        return (
            bool(self._is_wanted(key)) and key != _LAST_APPLIED and not _EMBEDS_A_SPEC.search(text)
        )
