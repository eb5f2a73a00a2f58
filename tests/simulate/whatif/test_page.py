"""`--report`, in a real browser. One start of it serves every test."""

from pathlib import Path

import pytest

from moorage.simulate.page.causes import cause_of
from tests.simulate.command import run
from tests.simulate.inputs import node, pod, workload
from tests.simulate.whatif.support import configuration, timed, written
from tests.support.browser import evaluate
from tests.support.volcano import group, queue, task

MARKUP = """</script><!--<script>"'><img src=x onerror=alert(1)>$data ${1} é"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    small, large = folder / "small.html", folder / "large.html"
    files = [
        written(folder / "<img src=x>&amp;.json", configuration(volcano={})),
        written(folder / "b.json", configuration(volcano={}, nodeSelector="pool=b")),
    ]
    objects = [
        *(node(name, labels={"pool": name}) for name in "ab"),
        queue("q"),
        group("j", queue="q"),
        *(timed(task(f"t{n}", "j", "4"), runs="1h") for n in range(2)),
        group("odd", queue=MARKUP),
        task("odd", "odd"),
    ]
    options = ["--replay", *(f"--config={file}" for file in files)]
    assert run(objects, f"--report={small}", *options).exit_code == 0
    nodes = [node(f"n{n}", labels={"pool": "ab"[n % 2]}) for n in range(5000)]
    pods = [pod("full", cpu="4", nodeName="n10"), workload("Job", "j", {"cpu": "9"}, parallelism=3)]
    cluster = written(folder / "cluster.json", *nodes, *pods)
    assert run([], cluster, "--drain=n1", f"--report={large}").exit_code == 0
    script = Path(__file__).with_name("visit.js").read_text()
    result, console = evaluate(script, [small, large], folder)
    return result | {"console": console}


def test_nothing_is_fetched_refused_or_thrown(seen):
    assert (seen["console"], seen["fetched"]) == ([], [])


def test_users_text_stays_text(seen):
    assert seen["foreignElements"] == 0
    assert seen["configurations"][0].endswith("/<img src=x>&amp;.json")
    assert seen["tenants"] == ["q", MARKUP]
    assert MARKUP in seen["smallCause"]


def test_the_comparison_marks_the_best(seen):
    assert ["Longest wait", "best>1h", ">2h"] in seen["comparison"]
    assert ["Evictions", "0", "0"] in seen["comparison"]


def test_few_nodes_are_named_for_each_configuration_and_moment(seen):
    assert seen["tiles"] == {
        "busiest": ["a100%cpu", "b100%cpu"],
        "second": ["b100%cpu", "aNot in use"],
        "end": ["b0%", "aNot in use"],
    }


def test_shares_are_read_by_keyboard(seen):
    assert seen["shareCaptions"] == [
        "At 0s: held 100%, waited for 100%, fair share 75%",
        "At 1h59m: held 100%, waited for 0%, fair share 75%",
    ]


def test_a_replay_has_a_timeline_and_the_waits_of_jobs(seen):
    assert seen["timeline"] == [
        "On average: 4 running, 0 idle",
        "On average: 3 waited for",
        "At 1h59m: 4 running, 0 idle",
    ]
    assert [MARKUP, "best>1h", ">2h"] in seen["jobs"]
    assert {"Mean wait by team", "Mean wait by size", "5-8 CPUs"} < {row[0] for row in seen["jobs"]}
    assert {"timeline-section", "jobs-section"} < set(seen["hidden"])


def test_five_thousand_nodes_fit_on_a_screen(seen):
    assert seen["cells"] == 5000
    assert seen["cellWidth"] >= 8
    assert seen["mapHeight"] < 700
    assert not seen["scrollsSideways"]
    assert seen["groups"] == ["a 2,500 nodes, mean <1%", "b 2,500 nodes, mean 0%"]
    assert {"Empty (4,998)", "95% or more (1)", "Drained or not selected (1)"} < {*seen["legend"]}


def test_the_map_is_read_by_keyboard_and_filtered(seen):
    assert seen["firstReadout"].startswith("n10 cpu 4 of 4 (100%) · memory 0 of 16 Gi (0%)")
    assert seen["walk"] == ["n0", "n10", "n3", "n1", "n3", "n10"]
    assert seen["downIsBelow"]
    assert seen["filtered"] == 11


def test_pending_pods_are_grouped(seen):
    assert seen["causes"] == [
        "3 podsInsufficient cpu · node(s) were unschedulableJob default/j (3)"
    ]


@pytest.mark.parametrize(("theme", "falling"), [("light", True), ("dark", False)])
def test_loads_differ_in_lightness_and_text_has_contrast(seen, theme, falling):
    def luminance(colour):
        red, green, blue = (((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    bands = [[luminance(colour) for colour in band] for band in seen["colours"][theme]]
    grounds = sorted((ground for ground, _ in bands), reverse=falling)
    assert [ground for ground, _ in bands] == grounds
    assert len(set(grounds)) == 6
    assert all(max(band) / min(band) >= 4.5 for band in bands)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            "0/9 nodes are available: 2 Insufficient nvidia.com/gpu, 7 Insufficient cpu. no new "
            "claims to deallocate, preemption: 0/9 nodes are available: 9 No victims.",
            "Insufficient cpu · Insufficient nvidia.com/gpu",
        ),
        (
            "gang a/b needs 2 pod(s) placed together, and there is room for 1: "
            "0/2 nodes are available: 2 Insufficient cpu.",
            "Insufficient cpu",
        ),
        (
            "gang a/b-1 has 2 of the 3 members that it needs",
            "gang has … of the … members that it needs",
        ),
        ("Queue team-1 is Closed", "Queue team-1 is Closed"),
    ],
)
def test_a_cause_is_a_message_without_its_figures(message, cause):
    assert cause_of(message) == cause
