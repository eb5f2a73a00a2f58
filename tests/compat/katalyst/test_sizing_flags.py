import pytest

from moorage.compat.katalyst import command
from moorage.controllers.registry import choose
from moorage.errors import UserError

PROM = "--resourcerecommend-prometheus"
EXPLICIT = "--spd-workload-explicit-checking"


def translated(line):
    flags = command.FLAGS.parse(["--controllers=vpa,spd,resourcerecommender", *line.split()])
    warnings = []
    chosen = choose(command.translate(flags, warnings.append).controllers)
    return {choice.name: choice for choice in chosen}, warnings


def test_by_default_no_workload_is_watched_and_no_pod_is_changed():
    chosen, warnings = translated("")
    vpa, spd = chosen["vpa"].args, chosen["spd"].args
    assert (vpa.resources, vpa.resize_pods, vpa.evict_pods) == ((), False, False)
    assert (spd.resources, spd.rules, warnings) == ((), None, [])


def test_flags_become_arguments():
    chosen, warnings = translated(
        f"{PROM}-address=http://prom:9090 {PROM}-auth-type=Basic {PROM}-auth-username=me "
        f"{PROM}-auth-bearertoken=s3cret --oom-record-max-number=7 --vpa-evict-pods "
        "--dynamic-resources=deployments.v1.apps --vpa-sync-workers=3 --label-selector=a=b "
        f"--spd-workload-resources=deployments.v1.apps,daemonsets.v1.apps {EXPLICIT} "
        "--spd-workload-label-selector=c=d "
        "--spd-qos-baseline-percent=shared_cores=5,system_cores=0 "
        "--pod-annotation-qos-level-system-selector=e=f --spd-enable-cnc-cache=false"
    )
    for choice in chosen.values():
        prometheus = choice.args.prometheus
        assert (prometheus.name, prometheus.username) == ("http://prom:9090", "me")
    vpa, spd, recommender = (chosen[name] for name in ("vpa", "spd", "resourcerecommender"))
    assert (vpa.workers, vpa.args.evict_pods, vpa.args.resize_pods) == (3, True, False)
    assert spd.args.resources == vpa.args.resources == ("deployments.v1.apps",)
    assert (spd.selector[0].key, spd.args.rules.label_selector) == ("a", "c=d")
    assert spd.args.baseline_percent == {"shared_cores": 5, "system_cores": 0}
    assert (spd.args.qos.aliases, spd.args.cnc_cache) == ({"system_cores": {"e": "f"}}, False)
    assert (recommender.selector, recommender.args.max_oom_records) == ((), 7)
    assert warnings == [
        "--spd-workload-resources: daemonsets.v1.apps is ignored; add it to --dynamic-resources",
        f"{PROM}-auth-bearertoken is ignored: {PROM}-auth-type is not BearerToken",
    ]


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("--dynamic-resources=deployments", "like deployments.v1.apps"),
        ("--spd-workload-resources=apps/v1", "like deployments.v1.apps"),
        ("--vpa-sync-workers=0", "1"),
        ("--oom-record-max-number=0", "1"),
        ("--spd-qos-baseline-percent=shared=5", "shared_cores"),
        ("--spd-qos-baseline-percent=shared_cores=101", "from 0 to 100"),
        (f"--spd-workload-anno-selector=a=(b {EXPLICIT}", "not a label value"),
        ("--resourcerecommend-datasource=influx", "use prom"),
        (f"{PROM}-address=prom:9090", "must be a URL"),
        (f"{PROM}-auth-type=basic", "use Basic or BearerToken"),
        (f"{PROM}-auth-type=BearerToken {PROM}-address=http://prom", "auth-bearertoken"),
        (f"{PROM}-promql-base-filter=a=b", "label matchers"),
    ],
)
def test_a_mistake_names_its_flag_and_the_fix(line, fix):
    with pytest.raises(UserError) as caught:
        translated(line)
    assert str(caught.value).startswith(line.partition("=")[0])
    assert fix in str(caught.value)
