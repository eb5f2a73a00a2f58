"""v1 files that kube-scheduler refuses too, each with the start of moorage's message."""

from tests.compat.kube_scheduler.inputs import plugin_set, scheduler_file, with_profile

_EXTENDER = {"urlPrefix": "http://127.0.0.1:1", "bindVerb": "bind"}
_ARGS = "profiles[0].pluginConfig[0].args"

MISTAKES = [
    (scheduler_file("v2"), 'apiVersion: "kubescheduler.config.k8s.io/v2" is not supported'),
    (scheduler_file(profile=[]), 'profile: unknown key; did you mean "profiles"?'),
    (scheduler_file(healthzBindAddress=":1"), "healthzBindAddress: unknown key"),
    (scheduler_file(parallelism=0), "parallelism: must be >= 1"),
    (scheduler_file(percentageOfNodesToScore=101), "percentageOfNodesToScore: must be <= 100"),
    (
        scheduler_file(podInitialBackoffSeconds=11),
        "podInitialBackoffSeconds must be more than 0 and at most podMaxBackoffSeconds",
    ),
    (scheduler_file(clientConnection={"burst": -1}), "clientConnection.burst: must be >= 0"),
    (
        scheduler_file(leaderElection={"leaseDuration": "5s"}),
        "leaderElection.leaseDuration (5s) must be more than leaderElection.renewDeadline (10s)",
    ),
    (
        scheduler_file(leaderElection={"resourceLock": "lease"}),
        'leaderElection.resourceLock: "lease" is not allowed; did you mean "leases"?',
    ),
    (scheduler_file(profiles=[{"schedulerName": "a"}, {}]), "profiles[1].schedulerName: is req"),
    (
        scheduler_file(profiles=[{"schedulerName": "a"}] * 2),
        'profiles[1].schedulerName: "a" is used twice',
    ),
    (
        with_profile(scor=plugin_set()),
        'profiles[0].plugins.scor: "scor" is not allowed; did you mean "score"?',
    ),
    (
        with_profile(multiPoint=plugin_set("NodeAfinity")),
        'profiles[0].plugins.multiPoint.enabled[0].name: there is no plugin "NodeAfinity"; '
        'did you mean "NodeAffinity"?',
    ),
    (
        with_profile(score=plugin_set("NodePorts")),
        "profiles[0].plugins.score.enabled[0].name: NodePorts does not run at score",
    ),
    (
        with_profile(filter=plugin_set("NodeName", "NodeName")),
        'profiles[0].plugins.filter.enabled[1].name: "NodeName" is listed twice',
    ),
    (
        with_profile(filter=plugin_set("EBSLimits")),
        'profiles[0].plugins.filter.enabled[0].name: "EBSLimits" is gone from this apiVersion; '
        "use NodeVolumeLimits",
    ),
    (
        with_profile(score=plugin_set(NodeAffinity=-2)),
        "profiles[0].plugins.score.enabled[0].weight: must be >= 0",
    ),
    (with_profile(args={"CinderLimits": {}}), 'profiles[0].pluginConfig[0].name: "CinderLimits"'),
    (with_profile(queueSort=plugin_set(off="*")), "profiles[0].plugins.queueSort: exactly one"),
    (with_profile(bind=plugin_set(off="*")), "profiles[0].plugins.bind: no plugin is left"),
    (
        scheduler_file(profiles=[{"pluginConfig": [{"name": "NodeAffinity", "args": {}}] * 2}]),
        'profiles[0].pluginConfig[1].name: "NodeAffinity" is configured twice',
    ),
    (
        with_profile(args={"NodeResourcesFit": {"scoringStrategy": {"type": "MostAlocated"}}}),
        f'{_ARGS}.scoringStrategy.type: "MostAlocated" is not allowed; did you mean "MostAll',
    ),
    (
        with_profile(args={"NodeResourcesFit": {"scoringStrategy": {}}}),
        f"{_ARGS}.scoringStrategy.type: is required",
    ),
    (
        with_profile(args={"NodeResourcesFit": {"kind": "NodeAffinityArgs"}}),
        f'{_ARGS}.kind: must be "NodeResourcesFitArgs"',
    ),
    (
        with_profile(args={"NodeAffinity": {"addedAffinity": {"required": {}}}}),
        f"{_ARGS}.addedAffinity.required: unknown key",
    ),
    (
        with_profile(args={"InterPodAffinity": {"hardPodAffinityWeight": 101}}),
        f"{_ARGS}.hardPodAffinityWeight: must be <= 100",
    ),
    (
        with_profile(args={"VolumeBinding": {"bindTimeoutSeconds": -1}}),
        f"{_ARGS}.bindTimeoutSeconds: must be >= 0",
    ),
    (scheduler_file(extenders=[_EXTENDER] * 2), "extenders: only one may bind"),
    (
        scheduler_file(extenders=[_EXTENDER | {"prioritizeVerb": "p"}]),
        "extenders[0]: prioritizeVerb needs a weight",
    ),
]
