import io
import json
from pathlib import Path

import pytest

from moorage.errors import UserError
from moorage.simulate.progress import Progress
from tests.simulate.command import outcome, run
from tests.simulate.inputs import node, pod, workload
from tests.simulate.whatif.support import configuration, timed, written


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_json_gains_a_key_for_each_question():
    extra = written(Path("extra.json"), timed(pod("extra", cpu="1"), "1m", "1m"))
    options = ["--add-nodes=a=1", "--drain=a", f"--add={extra}", f"--how-many={extra}", "--replay"]
    result = outcome([node("a"), pod("bare", nodeName="a")], *options)
    assert "Insufficient cpu" in result["howMany"].pop("stoppedBy")
    timeline = result["metrics"].pop("timeline")
    assert (timeline["stepSeconds"], timeline["running"]) == (1, [0] * 60 + [1] * 60)
    waits = {"mean": 0, "median": 0, "p95": 0, "longest": 0}
    job = {"count": 1, "waiting": 0, "waits": waits, "boundedSlowdown": 1}
    assert result == {
        "placements": {"default/extra": "a-new-1"},
        "unschedulable": {},
        "evictions": [],
        "addedNodes": {"a-new-1": 1},
        "drain": {"nodes": ["a"], "moved": {}, "noLongerFit": {}, "staying": {}}
        | {"lost": {"default/bare": "a"}, "notReplaced": {}, "blocked": {}},
        "added": {"placed": ["default/extra"], "unschedulable": [], "evicted": []},
        "howMany": {"copies": 4, "podsPerCopy": 1, "nodes": {"a-new-1": 4}},
        "replay": {
            "start": "2025-01-01T12:00:01Z",
            "seconds": 120,
            "pods": {
                "default/bare": {"arrived": 0, "started": 0, "finished": None, "waited": 0},
                "default/extra": {"arrived": 60, "started": 60, "finished": 120, "waited": 0},
            },
            "jobs": {
                "Pod default/extra": {"team": "default", "gpus": 0, "cpus": 1, "arrived": 60}
                | {"started": 60, "finished": 120, "waited": 0, "ran": 60, "isWaiting": False}
            },
            "tooLarge": {},
        },
        "metrics": {
            "utilisation": {"cpu": 0.125, "memory": 0},
            "strandedGpus": None,
            "waits": waits,
            "jobs": {"all": job, "byTeam": {"default": job}, "bySize": {"1 CPU": job}},
            "hours": {"unit": "CPU", "useful": 0.02, "idle": 0.12, "lost": 0},
            "fairness": None,
            "evictions": 0,
            "served": 1,
            "neverStarted": 0,
            "lostWork": {"cpu": 0, "memory": 0},
            "seconds": 120,
        },
    }


def test_configurations_get_one_input_and_one_seed():
    files = [written(Path(f"{name}.json"), configuration()) for name in "ab"]
    files.append(written(Path("none.json"), configuration(nodeSelector="pool=none")))
    objects = [*(node(f"n{n}") for n in range(20)), workload("Deployment", "d", replicas=5)]
    options = [f"--config={file}" for file in files]
    finished = run(objects, "-o", "json", "--fail-on-unschedulable", *options)
    result = json.loads(finished.stdout)
    a, b, none = result["comparison"]
    assert [each["config"] for each in (a, b, none)] == files
    assert (finished.exit_code, len(none["unschedulable"])) == (3, 5)
    again = outcome(objects, f"--seed={result['seed']}")
    assert a["placements"] == b["placements"] == result["placements"] == again["placements"]
    assert run(objects, "-o", "wide", *options).stdout.count("Placed ") == 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--add-nodes=node-a", '--add-nodes: "node-a" does not say how many of what; write'),
        ("--add-nodes=node-a=-1", "does not say how many"),
        ("--add-nodes=node-a=100001", "the limit is 100,000"),
        ("--add-nodes=nodea=1", 'the input has no node "nodea"; did you mean "node-a"?'),
        ("--add-nodes=absent.yaml=1", "--add-nodes: absent.yaml: no such file"),
        ("--add-nodes=pod.json=1", "--add-nodes: pod.json: holds no Node"),
        ("--add-nodes=bad.json=1", "bad.json:1: Node bad: status.capacity.cpu:"),
        ("--drain=node-a,zzz", '--drain: the input has no node "zzz"; use one of: node-a'),
        ("--drain=pool=x", 'no node\'s labels match "pool=x"'),
        ("--drain=pool=(", "--drain: "),
        ("--remove-nodes=zzz", '--remove-nodes: the input has no node "zzz"'),
        ("--remove-nodes=rack=x", '--remove-nodes: no node\'s labels match "rack=x"'),
        ("--remove-nodes=rack=(", "--remove-nodes: "),
        ("--add=node.json", "--add: node.json: makes no pods"),
        ("--add=empty.json", "--add: empty.json: is empty"),
        ("--how-many=node.json", "--how-many: node.json: makes no pods"),
        ("--until=1h", "add --replay"),
        ("--replay --until=1d", '--until: "1d" is not a duration'),
        ("--report=node.json", "end it in .html"),
        ("--report=absent/page.html", "cannot write in absent"),
    ],
)
def test_a_bad_question_is_named(options, complaint):
    written(Path("pod.json"), pod("p"))
    written(Path("node.json"), node("other"))
    written(Path("bad.json"), node("bad", "lots"))
    written(Path("empty.json"))
    error = run([node("node-a")], *options.split()).exception
    assert isinstance(error, UserError)
    assert complaint in str(error)


@pytest.mark.parametrize(
    ("is_terminal", "shown"), [(True, "\r\x1b[Ka: at 1.0\r\x1b[Ka: at 1.5\r\x1b[K"), (False, "")]
)
def test_progress_is_for_terminals_and_long_runs(is_terminal, shown):
    stream, now = io.StringIO(), 0.0
    stream.isatty = lambda: is_terminal
    progress = Progress(stream, lambda: now)
    progress.title = "a"
    for now in (0.5, 1.0, 1.1, 1.5):
        progress.tick(f"at {now}".format)
    progress.clear()
    assert stream.getvalue() == shown
