"""From documents to the cluster that the API server and the controllers would make of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from moorage.api.disruption import DISRUPTION_BUDGET
from moorage.api.job import JOB
from moorage.api.meta import Kind
from moorage.api.node import NAMESPACE, NODE
from moorage.api.owners.job_set import JOB_SET
from moorage.api.owners.members import owner_of
from moorage.api.pod import POD, Pod
from moorage.api.pod_group import VOLCANO_GROUP
from moorage.api.priority_class import PRIORITY_CLASS
from moorage.api.versions import NEWEST, Features
from moorage.api.volcano import QUEUE
from moorage.api.workloads import SERVICE
from moorage.files.documents import Document
from moorage.plugins.queues.stored_use import StoredUse
from moorage.simulate.devices import with_generated_claims
from moorage.simulate.findings import Findings
from moorage.simulate.kinds import (
    CLUSTER_TRAINING_RUNTIME,
    DAEMON_SET,
    LIMIT_RANGE,
    OLD_VERSIONS,
    RESOURCE_CLAIM_TEMPLATE,
    RUNTIME_CLASS,
    TRAINING_RUNTIME,
)
from moorage.simulate.manifests import Body, Manifest, read_manifests
from moorage.simulate.names import generated_names
from moorage.simulate.native_groups import NATIVE_KINDS, as_served, note_missing_groups
from moorage.simulate.recordings.playback import Playback
from moorage.simulate.sharing import PLUGIN_FOR, date_new_quotas, note_problems
from moorage.simulate.shoots import GARDEN_KINDS, without_other_config_maps
from moorage.simulate.snapshots import read_snapshots
from moorage.simulate.stages import Stage, stages_of_owners
from moorage.simulate.traces.machine import nodes_for
from moorage.simulate.traces.model import Submissions, Trace
from moorage.simulate.traces.pods import submit
from moorage.simulate.validation.objects import validate
from moorage.simulate.volcano.groups import with_automatic_groups
from moorage.simulate.volcano.notes import note_idle_objects
from moorage.simulate.volcano.resource_quotas import fill_quota_statuses
from moorage.simulate.volcano.timeline import date_new_groups
from moorage.simulate.workloads.controllers import BUILT_IN, COMPOSED, make_pods
from moorage.simulate.workloads.others import OtherWorkload, without_their_pods
from moorage.simulate.world import Firing, World
from moorage.snapshot.format import is_snapshot

# Read whatever the engine asks for.
KINDS: tuple[Kind[Any], ...] = (
    NODE,
    NAMESPACE,
    POD,
    SERVICE,
    DISRUPTION_BUDGET,
    LIMIT_RANGE,
    PRIORITY_CLASS,
    RESOURCE_CLAIM_TEMPLATE,
    RUNTIME_CLASS,
    *BUILT_IN,
    *PLUGIN_FOR,
)
_OTHER_KINDS = (*COMPOSED, *OLD_VERSIONS, TRAINING_RUNTIME, CLUSTER_TRAINING_RUNTIME)
_VOLCANO_KINDS = (QUEUE, VOLCANO_GROUP)
_NEWEST = Features.of(NEWEST)


@dataclass(frozen=True)
class Scenario:
    objects: dict[Kind[Any], list[Any]]  # all but the pods that have not finished
    pods: list[Pod]  # in the order in which they reach the scheduler
    garden: list[Manifest]  # Gardener's objects, which are placed apart
    start: float  # the Unix time that plugins in tiers see
    settled: frozenset[str] = frozenset()  # the UIDs of what came from snapshots
    manifests: Sequence[Manifest] = ()
    origins: dict[str, Manifest] = field(default_factory=dict)  # each pod's own, or its workload's
    added: frozenset[str] = frozenset()  # the keys of the pods that `added` documents made
    not_simulated: Sequence[OtherWorkload] = ()
    forbidden: Collection[str] = ()  # the resources that a snapshot's taker could not list
    submissions: Submissions = field(default_factory=Submissions)  # their pods are not in `pods`
    playback: Playback | None = None  # if a recording is replayed
    queue_usage: StoredUse | None = None  # from a snapshot
    stages: Sequence[Stage] = ()
    firings: Sequence[Firing] = ()


def load_scenario(
    documents: Iterable[Document],
    engine_kinds: Collection[Kind[Any]],
    findings: Findings,
    is_queued: Callable[[Pod], bool] = lambda _: False,
    *,
    features: Features = _NEWEST,
    added: Iterable[Document] = (),
    more: Callable[[Sequence[Manifest]], Iterable[Manifest]] = lambda _: (),
    traces: Sequence[Trace] = (),
    volcano_name: str = "",
    has_queues: bool = False,
    period: tuple[float, float] | None = None,
) -> Scenario:
    """Raise one `UserError` with every fault found, those already in `findings` included.

    `more` is shown the sound manifests, and gives others that need no check. The jobs of
    `traces` are for the scheduler `volcano_name`, if there is one. CronJobs fire within the
    `period` of a replay.
    """
    optional = (*_OTHER_KINDS, *_VOLCANO_KINDS, *NATIVE_KINDS, *GARDEN_KINDS)
    kinds = dict.fromkeys([*engine_kinds, *KINDS, *optional])
    documents = list(documents)
    snapshots = read_snapshots(documents, [*engine_kinds, *KINDS], findings)
    written = (document for document in documents if not is_snapshot(document.value))
    others: list[Body] = []
    own = read_manifests(written, kinds, findings, others.append)
    read = without_other_config_maps(own, findings)
    late = dict.fromkeys(read_manifests(added, kinds, findings, others.append))
    served = (as_served(each, features.version, findings) for each in (*read, *late))
    accepted = _accepted([*snapshots.manifests, *served], findings)
    accepted += nodes_for(traces, accepted)
    accepted += more(accepted)
    manifests = [manifest for manifest in accepted if manifest.kind not in GARDEN_KINDS]
    date_new_quotas(manifests)
    world = World(manifests, engine_kinds, findings, features, period)
    for namespace in dict.fromkeys(manifest.namespace for manifest in manifests):
        if namespace:
            world.add(Manifest(NAMESPACE, {"metadata": {"name": namespace}}, ""))
    settled = snapshots.settled
    origins = _origins_in_order(world, manifests)
    pods = [
        pod if pod.metadata.uid in settled else with_generated_claims(world, pod)
        for pod in (world.pods[key] for key in origins)
    ]
    findings.raise_errors()
    manifests += world.children
    if JOB_SET in engine_kinds:
        _add_absent_jobs(world, pods)
    late_stages = stages_of_owners(world.objects, pods, lambda p: origins[p.key].kind is not POD)
    stages = [*world.stages, *late_stages]
    pods = with_automatic_groups(
        world, pods, lambda pod: pod.metadata.uid not in settled and is_queued(pod)
    )
    fill_quota_statuses(world, pods)
    start = date_new_groups(world, pods) if QUEUE in engine_kinds else 0.0
    note_problems(world, pods, engine_kinds, findings)
    note_missing_groups(world, pods)
    note_idle_objects(world, pods, engine_kinds, is_queued)
    nodes = world.objects[NODE]
    for pod in pods:
        if pod.spec.node_name and pod.spec.node_name not in nodes:
            findings.note("pods are bound to nodes that the input lacks", pod.spec.node_name)
    submissions = submit(world, traces, volcano_name, has_queues=has_queues)
    objects = {kind: list(by_key.values()) for kind, by_key in world.objects.items()}
    garden = [each for each in accepted if each.kind in GARDEN_KINDS]
    start = snapshots.playback.start if snapshots.playback else max(start, snapshots.taken_at or 0)
    late_pods = frozenset(key for key, origin in origins.items() if origin in late)
    missing = without_their_pods(others, world.unexpanded, manifests, [*BUILT_IN, *COMPOSED])
    rest = origins, late_pods, missing, snapshots.forbidden
    return Scenario(
        objects,
        pods,
        garden,
        start,
        settled,
        manifests,
        *rest,
        submissions=submissions,
        playback=snapshots.playback,
        queue_usage=snapshots.queue_usage,
        stages=stages,
        firings=world.firings,
    )


def _accepted(manifests: Iterable[Manifest], findings: Findings) -> list[Manifest]:
    accepted = []
    places: dict[tuple[Kind[Any], str], str] = {}
    generated: dict[str, Iterator[str]] = {}
    for manifest in manifests:
        manifest.kind = OLD_VERSIONS.get(manifest.kind, manifest.kind)
        sound = manifest.settled or validate(manifest, findings)
        if sound and not manifest.metadata.get("name"):
            names = generated.setdefault(manifest.name, generated_names(manifest.name))
            manifest.metadata["name"] = next(names)
        identity = manifest.kind, manifest.key
        if manifest.name and identity in places:
            message = f"is also defined at {places[identity]}; remove or rename one"
            findings.error(manifest.fault("", message))
        elif sound:
            accepted.append(manifest)
        places.setdefault(identity, manifest.place)
    return accepted


def _origins_in_order(world: World, manifests: list[Manifest]) -> dict[str, Manifest]:
    """Make the workloads' pods, and say for each pod's key what it came from."""
    origins = {}
    given = set(world.pods)  # a controller may reuse the name of a pod that has finished
    # Daemons go first: a real node has them before any workload arrives.
    for manifest in sorted(manifests, key=lambda manifest: manifest.kind is not DAEMON_SET):
        if manifest.kind is POD:
            if manifest.key in given:
                origins[manifest.key] = manifest
        elif not manifest.settled:
            origins |= dict.fromkeys(make_pods(world, manifest), manifest)
    return origins


def _add_absent_jobs(world: World, pods: Iterable[Pod]) -> None:
    """OwnerGangs would wait for a pod's Job, which a dump may leave out."""
    for pod in pods:
        owner = owner_of(pod.metadata)
        if owner and owner.kind is JOB and owner.key not in world.objects[JOB]:
            namespace, _, name = owner.key.partition("/")
            world.add(Manifest(JOB, {"metadata": {"name": name, "namespace": namespace}}, ""))
            world.findings.note("Jobs that the input lacks are taken to be no gangs", owner.key)
