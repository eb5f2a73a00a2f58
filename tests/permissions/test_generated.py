"""The roles and the table in the manual are those that `required_permissions` gives."""

import re
from pathlib import Path

import yaml

from moorage.controllers.registry import CONTROLLERS
from moorage.permissions import required_permissions
from tests.support.controllers import alone, configuration

DOCS = Path(__file__).resolve().parents[2] / "docs"
PROMETHEUS = {"prometheus": {"address": "http://127.0.0.1:9090"}}
# By controller and setting: the arguments without it, and with it.
SETTINGS = {
    "shoot": {"strategy: MinimalDistance": ({}, {"strategy": "MinimalDistance"})},
    "vpa": {
        "resizePods": ({}, {"resizePods": True}),
        "evictPods": ({}, {"evictPods": True}),
        "prometheus": ({}, PROMETHEUS),
    },
    "kcc": {"nodeProfiles": ({}, {"nodeProfiles": True})},
    "spd": {"prometheus": ({}, PROMETHEUS)},
    "lifecycle": {
        "agentHealth": ({}, {"agentHealth": {"enabled": True}}),
        "agentHealth.evict": (
            {"agentHealth": {"enabled": True}},
            {"agentHealth": {"enabled": True, "evict": True}},
        ),
    },
}


def documents(page):
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (DOCS / page).read_text())
    return [document for block in blocks for document in yaml.safe_load_all(block)]


def granted(page, name):
    return {
        (role["metadata"].get("namespace", ""), group, resource, object_name, verb)
        for role in documents(page)
        if "rules" in role and role["metadata"]["name"] == name
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for object_name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
    }


def needed(document):
    """In the order in which they are declared."""
    permissions = required_permissions(configuration(**document))
    return dict.fromkeys((p.namespace, p.group, p.resource, p.name, p.verb) for p in permissions)


def row(title, more, less=None):
    known = needed(less) if less else {}
    resources, events = {}, ""
    for namespace, group, resource, name, verb in (p for p in needed(more) if p not in known):
        text = f"anything in `{group}`" if resource == "*" else f"`{resource}`"
        text += f" `{namespace}/{name}`" if name else f" in `{namespace}`" if namespace else ""
        if resource == "events":
            events = "yes"
        elif verb != "list":
            resources.setdefault(verb, {})[text] = None
    cell = ". ".join(f"{verb.capitalize()} {', '.join(each)}" for verb, each in resources.items())
    return f"| {title} | {cell} | {events} |"


def table():
    def queues(**conf):
        return {"scheduler": {"volcano": {"conf": conf}}}

    yield "| For | Needs | Events |\n|---|---|---|"
    yield row("`scheduler.volcano`, beyond the role above", queues(), {"dryRun": False})
    adaptor = queues(metrics={"type": "prometheus_adaptor"})
    yield row("with `prometheus_adaptor`, in `custom.metrics.k8s.io`", adaptor, queues())
    for name in CONTROLLERS:
        yield row(f"`{name}`", alone(name))
        for setting, (less, more) in SETTINGS.get(name, {}).items():
            yield row(f"`{name}` with `{setting}`", alone(name, **more), alone(name, **less))


def test_the_role_is_just_what_the_pages_configuration_needs():
    page = {"leaderElection": {}} | documents("operations.md")[0]
    assert granted("operations.md", "moorage") == needed(page).keys()


def test_the_shadows_role_is_just_what_it_needs():
    assert granted("shadow.md", "moorage-shadow") == needed({"shadow": {"enabled": True}}).keys()


def test_the_table_is_up_to_date():
    section = (DOCS / "operations.md").read_text().split("### For queues and controllers")[1]
    shown = [line for line in section.split("\n#")[0].splitlines() if line.startswith("|")]
    assert shown == "\n".join(table()).splitlines()
