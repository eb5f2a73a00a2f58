"""Checks on claims, volumes and what describes their storage."""

from collections.abc import Iterator
from typing import Any

from moorage.api.meta import Kind
from moorage.api.storage import (
    CLAIM,
    CSI_DRIVER,
    CSI_NODE,
    PERSISTENT_VOLUME,
    STORAGE_CAPACITY,
    STORAGE_CLASS,
)
from moorage.files.strict import Fault
from moorage.simulate.manifests import Body
from moorage.simulate.validation.common import (
    label_key,
    label_selector,
    label_value,
    metadata,
    node_selector_term,
    quantity,
    template_metadata,
)
from moorage.simulate.validation.rules import (
    Rule,
    anything,
    boolean,
    fields,
    integer,
    list_of,
    one_of,
    text,
)

_size = fields({"storage": quantity}, required="storage")
_SHARED_FIELDS: dict[str, Rule] = {
    "accessModes": list_of(
        one_of("ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany")
    ),
    "storageClassName": text,
    "volumeAttributesClassName": text,
    "volumeMode": one_of("Filesystem", "Block"),
}

claim_spec = fields(
    {
        **_SHARED_FIELDS,
        "resources": fields({"requests": _size}, required="requests", unread="limits"),
        "selector": label_selector,
        "volumeName": text,
    },
    required="accessModes resources",
    unread="dataSource dataSourceRef",
)

_driver_spec = fields(
    {"storageCapacity": boolean, "preventPodSchedulingIfMissing": boolean}, unread="*"
)

pod_volume = fields(
    {
        "name": text,
        "image": fields({"reference": text}, unread="pullPolicy"),
        "persistentVolumeClaim": fields(
            {"claimName": text}, required="claimName", unread="readOnly"
        ),
        "ephemeral": fields(
            {
                "volumeClaimTemplate": fields(
                    {"metadata": template_metadata, "spec": claim_spec}, required="spec"
                )
            },
            required="volumeClaimTemplate",
        ),
    },
    unread="*",
)


def _check_local(spec: Body) -> Iterator[Fault]:
    if "local" in spec and "nodeAffinity" not in spec:
        yield "nodeAffinity", "is required for a local volume; add it to say which node has it"


_node_selector = fields(
    {"nodeSelectorTerms": list_of(node_selector_term)}, required="nodeSelectorTerms"
)
_volume_spec = fields(
    {
        **_SHARED_FIELDS,
        "capacity": _size,
        "claimRef": anything,
        "nodeAffinity": fields({"required": _node_selector}, required="required"),
    },
    required="accessModes capacity",
    unread="*",
    check=_check_local,
)
_node_driver = fields(
    {"name": text, "allocatable": fields({"count": integer()}), "topologyKeys": list_of(text)},
    required="name",
    unread="nodeID",
)
_topology = fields(
    {
        "matchLabelExpressions": list_of(
            fields({"key": label_key, "values": list_of(label_value)}, required="key values")
        )
    },
    required="matchLabelExpressions",
)


# For each kind: its fields beside the metadata, those that are required, and those not read.
STORAGE_FIELDS: dict[Kind[Any], tuple[dict[str, Rule], str, str]] = {
    CLAIM: ({"spec": claim_spec}, "spec", ""),
    PERSISTENT_VOLUME: ({"spec": _volume_spec}, "spec", ""),
    STORAGE_CLASS: (
        {
            "provisioner": text,
            "volumeBindingMode": one_of("Immediate", "WaitForFirstConsumer"),
            "allowedTopologies": list_of(_topology),
        },
        "provisioner",
        "allowVolumeExpansion mountOptions parameters reclaimPolicy",
    ),
    CSI_NODE: ({"spec": fields({"drivers": list_of(_node_driver)})}, "", ""),
    CSI_DRIVER: ({"spec": _driver_spec}, "", ""),
    STORAGE_CAPACITY: (
        {
            "storageClassName": text,
            "nodeTopology": label_selector,
            "capacity": quantity,
            "maximumVolumeSize": quantity,
        },
        "storageClassName",
        "",
    ),
}

claim_template = fields(
    {"metadata": metadata, "spec": claim_spec},
    required="metadata",
    unread="apiVersion kind status",
    check=lambda claim: [] if "name" in claim["metadata"] else [("metadata.name", "add a name")],
)
