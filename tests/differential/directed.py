"""Cases in which one rule must decide, whatever the seed.

All are attempted in one round. Each has a namespace and nodes of its own, so none sways another.
"""

import json

from tests.support.builders import pod

CASE = "@case@"  # in any text of a case, it stands for the case's name
A, B, C, D, E = (f"{CASE}-{letter}" for letter in "abcde")
WEB = {"app": "web"}


def subject(cpu="1", memory="1Gi", **fields):
    """The pod for which the rule must decide."""
    return pod("subject", cpu, memory, **fields)


def placed(node, name="placed", cpu="1", memory="1Gi", *, status=None, leaving=False, **fields):
    manifest = pod(name, cpu, memory, nodeName=node, **fields) | {"status": status or {}}
    if leaving:
        manifest["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return manifest


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def isolated(cases, scheduler_name):
    """Given manifests by one or more names of rules, gives all of them, and the names by pod."""
    manifests, names_by_pod = [], {}
    for number, (names, own) in enumerate(cases.items()):
        case = f"case-{number}"
        text = json.dumps([namespace(CASE), *own]).replace('"default"', f'"{CASE}"')
        for each in json.loads(text.replace(CASE, case).replace("moorage", scheduler_name)):
            if each["kind"] == "Node":
                each["metadata"]["labels"]["case"] = case
            elif each["kind"] == "Pod":
                each["spec"].setdefault("nodeSelector", {})["case"] = case
            manifests.append(each)
        names_by_pod[f"{case}/subject"] = (names,) if isinstance(names, str) else names
    return sorted(manifests, key=_order), names_by_pod


def _order(manifest):
    kind = manifest["kind"]
    return kind != "Namespace", kind == "Pod", kind
