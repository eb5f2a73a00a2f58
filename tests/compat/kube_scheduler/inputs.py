"""kube-scheduler's inputs, and what they come to."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from moorage.compat.kube_scheduler.command import configure
from moorage.compat.kube_scheduler.export import write_config
from moorage.compat.kube_scheduler.flags import FLAGS
from moorage.compat.minimal import without_defaults
from moorage.config.load import resolve_profiles
from moorage.config.model import Configuration
from moorage.files.documents import read_document
from tests.support.world import World

OF_CLAIMS = ("VolumeBinding", "DynamicResources")


def scheduler_file(version="v1", **fields):
    api_version = f"kubescheduler.config.k8s.io/{version}"
    return {"apiVersion": api_version, "kind": "KubeSchedulerConfiguration", **fields}


def with_profile(version="v1", *, args=None, **points):
    config = [{"name": name, "args": each} for name, each in (args or {}).items()]
    return scheduler_file(version, profiles=[{"plugins": points, "pluginConfig": config}])


def plugin_set(*enabled, off=(), **weighted):
    entries = [{"name": name} for name in enabled]
    entries += [{"name": name, "weight": weight} for name, weight in weighted.items()]
    return {"enabled": entries, "disabled": [{"name": name} for name in off]}


def policy(predicates=None, priorities=None, **fields):
    """Predicates are names or entries; priorities are weights by name, or entries."""
    document = {"kind": "Policy", "apiVersion": "v1", **fields}
    if predicates is not None:
        document["predicates"] = [{"name": p} if isinstance(p, str) else p for p in predicates]
    if isinstance(priorities, dict):
        priorities = [{"name": name, "weight": weight} for name, weight in priorities.items()]
    if priorities is not None:
        document["priorities"] = priorities
    return document


def custom(form, weight=None, **argument):
    entry = {"name": f"Own-{form}-{'-'.join(map(str, argument.values()))}"}
    return entry | {"argument": {form: argument}} | ({"weight": weight} if weight else {})


@dataclass
class Translation:
    configuration: Configuration
    warnings: list[str]

    @property
    def profile(self):
        return resolve_profiles(self.configuration.scheduler, "test")[0]

    @property
    def weights(self):
        """Of the plugins that score a pod that has no claims."""
        profile = self.profile
        scoring = [name for name in profile.stages["score"] if name not in OF_CLAIMS]
        return {name: profile.plugins[name].weight for name in scoring}

    def world(self, *manifests):
        return World(*manifests, **without_defaults(self.configuration.scheduler))


def saved(document, folder, name="scheduler.json"):
    path = folder / name
    path.write_text(json.dumps(document))
    return path


def file_flag(document, folder):
    if document.get("kind") == "KubeSchedulerConfiguration":
        return f"--config={saved(document, folder)}"
    return f"--policy-config-file={saved(document, folder, 'policy.json')}"


def translated(*arguments):
    warnings = []
    configuration, _ = configure(FLAGS.parse(arguments), warnings.append)
    return Translation(configuration, warnings)


def run_real(program, *arguments):
    """For command lines that exit by themselves, before they connect."""
    return subprocess.run(
        [program, *arguments], capture_output=True, text=True, timeout=120, check=False
    )


def sorted_configs(document):
    for profile in document["profiles"]:
        profile["pluginConfig"].sort(key=lambda entry: entry["name"])
    return document


def write_ours(path, *arguments):
    configuration, file = configure(FLAGS.parse(arguments), print)
    from_policy = any("--policy" in argument for argument in arguments)
    write_config(Path(path), configuration, file, from_policy=from_policy)
    return sorted_configs(read_document(path))
