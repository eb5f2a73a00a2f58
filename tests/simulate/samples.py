"""Inputs that the simulator and a real API server must treat alike."""

from tests.simulate.inputs import manifest, node, workload, yaml

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def container(fields):
    return f"containers: [{{name: a, image: a, {fields}}}]"


def node_requirement(fields):
    terms = f"nodeSelectorTerms: [{{matchExpressions: [{{key: a, {fields}}}]}}]"
    return f"affinity: {{nodeAffinity: {{{REQUIRED}: {{{terms}}}}}}}"


def spread(fields):
    return f"topologySpreadConstraints: [{{topologyKey: z, {fields}}}]"


SURROUNDINGS = [
    manifest("Namespace", "limited"),
    manifest("PriorityClass", "usual", value=10, globalDefault=True),
    manifest("PriorityClass", "polite", value=500, preemptionPolicy="Never"),
    manifest(
        "RuntimeClass",
        "sandboxed",
        handler="sandboxed",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling=yaml("{nodeSelector: {pool: a}, tolerations: [{key: s, operator: Exists}]}"),
    ),
    manifest(
        "LimitRange",
        "defaults",
        {"namespace": "limited"},
        spec=yaml("""
            limits:
              - type: Container
                default: {cpu: 2}
                defaultRequest: {cpu: 500m}
                max: {memory: 8Gi}
                min: {ephemeral-storage: 1Mi}
        """),
    ),
    node("plain"),
    node(
        "pooled",
        labels={"pool": "a", "a": "1"},
        taints=[{"key": "a", "effect": "PreferNoSchedule"}],
    ),
    node("cordoned", labels={"pool": "a"}, unschedulable=True),
    node("tainted", taints=[{"key": "a", "effect": "NoSchedule"}]),
]

POD_SPECS = [
    "{restartPolicy: Never, activeDeadlineSeconds: 60, terminationGracePeriodSeconds: 0}",
    "{restartPolicy: '', terminationGracePeriodSeconds: -5}",
    container("resources: {limits: {cpu: 1, memory: 1Gi, a.io/gpu: 2}, requests: {cpu: 0.1m}}"),
    "initContainers: [{name: i, image: a, restartPolicy: Always, resources: {limits: {cpu: 1}}}]",
    "resources: {limits: {cpu: 2, memory: 8Gi}}\n" + container("resources: {requests: {cpu: 1}}"),
    "resources: {limits: {cpu: 4, memory: 8Gi}, requests: {cpu: 3}}",
    "hostNetwork: true\n" + container("ports: [{containerPort: 80}]"),
    container("ports: [{containerPort: 80}, {containerPort: 53, hostPort: 53, protocol: UDP}]"),
    "tolerations: [{operator: Exists}]",
    "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}]",
    "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists}]",
    "priorityClassName: polite",
    "priorityClassName: system-node-critical",
    "priorityClassName: system-cluster-critical",
    "runtimeClassName: sandboxed",
    "nodeSelector: {node-role.kubernetes.io/worker: }",
    "schedulerName: ''\nschedulingGates: [{name: wait}]",
    node_requirement("operator: Gt, values: [not-a-number]"),
    spread("maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [v]"),
    f"""
    affinity:
      podAntiAffinity:
        {REQUIRED}:
          - {{topologyKey: z, labelSelector: {{}}, matchLabelKeys: [v, absent]}}
        {PREFERRED}:
          - weight: 5
            podAffinityTerm:
              {{topologyKey: z, labelSelector: {{matchLabels: {{a: b}}}}, mismatchLabelKeys: [v]}}
    """,
]

_RESOURCES = "containers[0].resources."
_TERM = f"affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[0].matchExpressions[0]"
_SPREAD = "topologySpreadConstraints[0]."

# To the start of the message, for a pod in the namespace "limited".
REFUSED_POD_SPECS = {
    "restartPolicy: never": 'restartPolicy: "never" is not allowed; did you mean "Never"?',
    "activeDeadlineSeconds: 0": "activeDeadlineSeconds: 0 is out of range",
    "activeDeadlineSeconds: 1h": "activeDeadlineSeconds: expected a whole number",
    "terminationGracePeriodSeconds: 30s": "terminationGracePeriodSeconds: expected a whole",
    container("resources: {requests: {memory: 1GB}}"): f'{_RESOURCES}requests.memory: "1GB" is not',
    container("resources: {requests: {cpu: -1}}"): f"{_RESOURCES}requests.cpu: -1 is negative",
    container("resources: {requests: {cpu: 2}, limits: {cpu: 1}}"): (
        f"{_RESOURCES}requests.cpu: 2 is above the limit of 1"
    ),
    container("resources: {requests: {cpu: 3}}"): f"{_RESOURCES}requests.cpu: with the LimitRange",
    container("resources: {request: {cpu: 1}}"): (
        f'{_RESOURCES}request: unknown key; did you mean "requests"?'
    ),
    container("resources: {cpu: 1}"): f"{_RESOURCES}cpu: is out of place",
    container("resources: {limits: {gpu: 1}}"): f'{_RESOURCES}limits: "gpu" is not a resource; use',
    container("resources: {limits: {a.io/b: 0.5}}"): f"{_RESOURCES}limits.a.io/b: 0.5 is a frac",
    container("nodeSelector: {a: b}"): "containers[0].nodeSelector: is out of place",
    container("ports: [{containerPort: 1, protocol: tcp}]"): "containers[0].ports[0].protocol",
    "hostNetwork: true\n" + container("ports: [{containerPort: 1, hostPort: 2}]"): (
        "containers[0].ports[0].hostPort: must equal containerPort"
    ),
    "containers: []": "containers: is required",
    "resources: {requests: {cpu: 100m}}": "resources.requests.cpu: 100m is less than",
    "resources: {limits: {a.io/b: 1}}": "resources.limits.a.io/b: cannot be set for a whole pod",
    "nodeselector: {a: b}": 'nodeselector: unknown key; did you mean "nodeSelector"?',
    "nodeSelector: {ssd: yes}": "nodeSelector.ssd: expected text, found true or false; put it in",
    "nodeSelector: {a: b c}": 'nodeSelector.a: "b c" is not a label value',
    "nodeAffinity: {}": "nodeAffinity: is out of place; move it into affinity",
    "affinity: {nodeAffinity: {requiredDuringScheduling: {}}}": (
        f'affinity.nodeAffinity.requiredDuringScheduling: unknown key; did you mean "{REQUIRED}"?'
    ),
    node_requirement(
        "operator: in, values: [b]"
    ): f'{_TERM}.operator: "in" is not allowed; did you',
    node_requirement("operator: In, value: b"): f"{_TERM}.value: unknown key",
    node_requirement("operator: Gt"): f"{_TERM}: Gt on a needs exactly one integer",
    "tolerations: [{key: a, effect: NoSchedul}]": 'tolerations[0].effect: "NoSchedul" is not',
    "tolerations: [{key: a, operator: Exists, value: b}]": "tolerations[0].value: must be empty",
    "tolerations: [{value: b}]": "tolerations[0].key: is empty",
    spread("maxSkew: 0, whenUnsatisfiable: DoNotSchedule"): f"{_SPREAD}maxSkew: 0 is out of range",
    spread("maxSkew: 1"): f"{_SPREAD}whenUnsatisfiable: is required",
    spread("maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, minDomains: 2"): f"{_SPREAD}minDomains",
    spread("maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {app: a}"): (
        f"{_SPREAD}labelSelector.app: unknown key; put labels under matchLabels"
    ),
    "priorityClassName: polit": (
        'priorityClassName: the input has no PriorityClass "polit"; add it, or did you mean'
    ),
    "runtimeClassName: other": 'runtimeClassName: the input has no RuntimeClass "other"',
    "runtimeClassName: sandboxed\nnodeSelector: {pool: b}": "nodeSelector.pool: RuntimeClass",
}

_CLAIM = yaml("""
    metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
""")
_IN_POOL = yaml(node_requirement("operator: DoesNotExist")) | {"nodeSelector": {"pool": "a"}}

WORKLOADS = [
    workload("Deployment", "web", replicas=2),
    workload("Deployment", "paused", paused=True),
    workload("ReplicaSet", "set"),
    workload("ReplicationController", "old", replicas=2),
    workload(
        "StatefulSet",
        "db",
        {"volumes": [{"name": "scratch", "emptyDir": {}}]},
        replicas=2,
        ordinals={"start": 3},
        podManagementPolicy="Parallel",
        volumeClaimTemplates=[_CLAIM],
    ),
    workload("DaemonSet", "everywhere", {"hostNetwork": True}),
    workload("DaemonSet", "in-pool", _IN_POOL),
    workload("DaemonSet", "nowhere", yaml(node_requirement("operator: Lt, values: [x]"))),
    workload("Job", "queue", parallelism=2),
    workload("Job", "short", parallelism=5, completions=2),
    workload("Job", "indexed", parallelism=2, completions=5, completionMode="Indexed"),
    workload("Job", "suspended", suspend=True),
]
