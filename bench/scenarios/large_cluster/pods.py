"""Pods as a ReplicaSet creates them, admission completes them and a kubelet reports on them."""

from collections.abc import Mapping

from bench.scenarios.large_cluster.layout import App, Replica, digest
from bench.workload import Manifest
from moorage.api.meta import format_time

_SIDECAR_IMAGE = "registry.example/platform/proxy:v1.24.3"
_TOKEN_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_SETTINGS = ("DATABASE", "CACHE", "QUEUE", "SEARCH", "AUTH", "TRACING", "BILLING", "MAIL")


def replica_set(app: App) -> Manifest:
    labels = _labels(app)
    selector = {key: labels[key] for key in ("app.kubernetes.io/name", "pod-template-hash")}
    return {
        "metadata": {
            "name": app.replica_set,
            "labels": labels,
            "annotations": {"deployment.kubernetes.io/revision": "1"},
        },
        "spec": {
            "selector": {"matchLabels": selector},
            "template": _template(app),
        },
    }


def pod(replica: Replica, more_labels: Mapping[str, str] | None = None) -> Manifest:
    app, template = replica.app, _template(replica.app)
    metadata, spec = template["metadata"], template["spec"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app.replica_set, "uid": app.uid}
    metadata["labels"].update(more_labels or {})
    metadata["name"], metadata["generateName"] = replica.name, f"{app.replica_set}-"
    metadata["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    spec["volumes"].append(_token_volume(replica.token_volume))
    for container in spec["containers"]:
        mount = {"name": replica.token_volume, "mountPath": _TOKEN_MOUNT, "readOnly": True}
        container["volumeMounts"].append(mount)
    if replica.node:
        spec["nodeName"] = replica.node
    return {"apiVersion": "v1", "kind": "Pod", **template}


def running(replica: Replica) -> Manifest:
    """A patch to the status."""
    times = {
        "PodReadyToStartContainers": replica.started,
        "Initialized": replica.created,
        "Ready": replica.ready,
        "ContainersReady": replica.ready,
        "PodScheduled": replica.created,
    }
    containers = zip(pod(replica)["spec"]["containers"], replica.container_ids, strict=False)
    status = {
        "phase": "Running",
        "observedGeneration": 1,
        "conditions": [_condition(name, True, time) for name, time in times.items()],
        "hostIP": replica.host_ip,
        "hostIPs": [{"ip": replica.host_ip}],
        "podIP": replica.ip,
        "podIPs": [{"ip": replica.ip}],
        "startTime": format_time(replica.created),
        "containerStatuses": [_container_status(*each, replica.started) for each in containers],
    }
    return {"status": status}


def readiness(ready: bool, time: float) -> Manifest:
    """A strategic patch to the status."""
    conditions = [_condition(name, ready, time) for name in ("Ready", "ContainersReady")]
    return {"status": {"conditions": conditions}}


def images(app: App) -> list[str]:
    return [app.image, _SIDECAR_IMAGE] if app.style.has_sidecar else [app.image]


def _labels(app: App) -> dict[str, str]:
    return {
        "app.kubernetes.io/name": app.name,
        "app.kubernetes.io/version": app.version,
        "app.kubernetes.io/part-of": app.namespace,
        "app.kubernetes.io/managed-by": "Helm",
        "pod-template-hash": app.template_hash,
    }


def _template(app: App) -> Manifest:
    annotations = {
        "checksum/config": digest(app.image)[-64:],
        "prometheus.io/scrape": "true",
        "prometheus.io/port": "9090",
    }
    spec = {
        "serviceAccountName": app.name,
        "securityContext": {"runAsNonRoot": True, "fsGroup": 2000},
        "containers": [_main(app), _sidecar()] if app.style.has_sidecar else [_main(app)],
        "volumes": [
            {"name": "config", "configMap": {"name": f"{app.name}-config"}},
            {"name": "tls", "secret": {"secretName": f"{app.name}-tls"}},
        ],
    }
    return {"metadata": {"labels": _labels(app), "annotations": annotations}, "spec": spec}


def _main(app: App) -> Manifest:
    env: list[Manifest] = [
        {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "API_KEY", "valueFrom": {"secretKeyRef": {"name": app.name, "key": "api-key"}}},
    ]
    env += [
        {"name": f"{setting}_{role}", "value": f"{setting.lower()}.{app.namespace}.svc:8443"}
        for role in ("ADDRESS", "FALLBACK")
        for setting in _SETTINGS
    ]
    return {
        "name": "main",
        "image": app.image,
        "args": ["--config=/etc/app/config.yaml", "--log-format=json"],
        "ports": [
            {"name": "http", "containerPort": 8080},
            {"name": "metrics", "containerPort": 9090},
        ],
        "env": env[: app.style.variables],
        "resources": {
            "requests": {"cpu": app.cpu, "memory": app.memory},
            "limits": {"memory": app.memory},
        },
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/app"},
            {"name": "tls", "mountPath": "/etc/tls", "readOnly": True},
        ],
    }


def _sidecar() -> Manifest:
    return {
        "name": "proxy",
        "image": _SIDECAR_IMAGE,
        "ports": [{"name": "https", "containerPort": 8443}],
        "env": [{"name": "UPSTREAM", "value": "localhost:8080"}],
        "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "96Mi"}},
        "volumeMounts": [{"name": "tls", "mountPath": "/etc/tls", "readOnly": True}],
    }


def _token_volume(name: str) -> Manifest:
    namespace = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    return {"name": name, "projected": {"sources": sources}}


def _condition(name: str, holds: bool, time: float) -> Manifest:
    return {
        "type": name,
        "status": str(holds),
        "observedGeneration": 1,
        "lastTransitionTime": format_time(time),
    }


def _container_status(container: Manifest, container_id: str, started: int) -> Manifest:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": digest(container["image"]),
        "containerID": f"containerd://{container_id}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": format_time(started)}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
        "volumeMounts": container["volumeMounts"],
    }
