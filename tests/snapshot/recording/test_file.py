import gzip
import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from moorage.cli import app
from moorage.errors import UserError
from moorage.snapshot.recording import journal
from moorage.snapshot.recording.draft import Draft
from tests.snapshot.recording.tape import READ, Replayed, Tape, batch, documented_rules
from tests.support.builders import node, owned

# Never edit this file: it stands for those that users have kept.
SAMPLE = Path(__file__).with_name("version-1.jsonl")
TEXT = SAMPLE.read_text()
LINES = TEXT.splitlines(keepends=True)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_version_1_replays():
    assert Replayed(SAMPLE).times == {
        "web-0": (0, 0, 400),
        "waiting": (0, 0, 300),
        "train-0": (60, 400, 1000),
        "train-1": (60, 400, 1000),
        "web-0~2": (1200, 1200, None),
        "try-a": (1300, 1300, 1500),
        "infer": (2000, 2000, 2090),
        "huge": (3000, None, None),
    }


def test_without_replay_it_is_a_snapshot_of_its_start():
    played = Replayed(SAMPLE, replay=False)
    assert played.outcome.placements == {"default/waiting": "n"}
    assert "only the state at the start is used" in played.notes
    assert "Pod default/waiting fits on n" in run("explain", "waiting", SAMPLE).stdout


def test_configurations_are_compared_on_it(tmp_path):
    same = "apiVersion: moorage/v1\nkind: Configuration\n"
    loose = (
        f"{same}scheduler: {{profiles: [{{plugins: {{NodeResourcesFit: {{enabled: false}}}}}}]}}"
    )
    options = ["--replay", "-o", "json", "--report", tmp_path / "page.html"]
    for name, text in (("a", same), ("b", loose), ("c", same)):
        (tmp_path / name).write_text(text)
        options += ["--config", tmp_path / name]
    runs = json.loads(run("simulate", SAMPLE, *options).stdout)["comparison"]
    assert [each["replay"]["pods"]["default/train-0"]["started"] for each in runs] == [400, 60, 400]
    assert runs[0]["replay"] == runs[2]["replay"]


def test_more_nodes_can_be_tried_on_it():
    assert Replayed(SAMPLE, add_nodes=["n=1"]).times["train-0"] == (60, 60, 660)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(list(map(json.loads, LINES))),
        "".join(json.dumps(json.loads(line), indent=2, sort_keys=True) for line in LINES),
        TEXT.replace("\n", "\r\n"),
    ],
    ids=["slurped", "indented", "crlf"],
)
def test_it_reads_the_same_after_a_tool_has_written_it_again(tmp_path, text):
    (tmp_path / "r").write_text(text)
    assert Replayed(tmp_path / "r").replay == Replayed(SAMPLE).replay


def edited(old, new):
    assert old in TEXT
    return TEXT.replace(old, new, 1)


FAULTS = {
    "version 2, and this moorage reads up to 1; upgrade": edited('"version":1', '"version":2'),
    ":1: takenAt: expected a time": edited("2026-01-31T09:00:00Z", "noon"),
    ":1: the recording is cut short": LINES[0],
    ":20: the recording is cut short": "".join(LINES[:20]),
    r":\d+: not valid JSON, and perhaps cut short": TEXT[:-20],
    ":1: the recording lacks its first line": "".join(LINES[1:]),
    "a second recording starts here": TEXT * 2,
    "lines were added or removed": "".join(line for line in LINES if "preempted" not in line),
    r":\d+: entry: expected one of template, arrived": edited('"bound"', '"placed"'),
    r":\d+: at: expected a number": edited('"at":5.0', '"at":"5"'),
    r":\d+: at: .*0": edited('"at":5.0', '"at":-5'),
    r":\d+: pod: pod 99 has not arrived": edited('"pod":1', '"pod":99'),
    r":\d+: spec: no template 99": edited('"spec":1', '"spec":99'),
    r":\d+: uid: an earlier pod has it too": edited('"uid":"uid-5"', '"uid":"uid-4"'),
    r":\d+: key: no Node of this name": edited('"key":"spare"', '"key":"other"'),
    r":\d+: item.spec.minMember: expected a whole": edited('"minMember":2', '"minMember":"2"'),
    r":\d+: value.restartPolicy: expected text": edited('"Never"', "3"),
    r":\d+: Pod default/huge: resources: .*lots": edited('"cpu":"64"', '"cpu":"lots"'),
    r":2: Node n: resources: .*lots": edited('"cpu":"4"', '"cpu":"lots"'),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_file_that_cannot_be_read_says_where_and_why(tmp_path, complaint):
    (tmp_path / "r.jsonl").write_text(FAULTS[complaint])
    with pytest.raises(UserError, match=rf"r\.jsonl.*{complaint}"):
        Replayed(tmp_path / "r.jsonl")


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def test_no_wrong_value_gives_a_traceback(tmp_path):
    refused, shapes = 0, set()
    for number, line in enumerate(LINES):
        value = json.loads(line)
        for path in list(places(value))[1:]:
            if (shape := (value.get("entry"), value.get("kind"), path)) in shapes:
                continue
            shapes.add(shape)
            broken = part = json.loads(line)
            for key in path[:-1]:
                part = part[key]
            part[path[-1]] = (None, "x", -1, [], {})[len(shapes) % 5]
            text = "".join([*LINES[:number], json.dumps(broken), "\n", *LINES[number + 1 :]])
            (tmp_path / "r").write_text(text)
            try:
                Replayed(tmp_path / "r")
            except UserError:
                refused += 1
    assert refused > len(shapes) / 2


def replica(number, cpu="1"):
    token = {"name": f"kube-api-access-{number}", "projected": {}}
    marks = {
        "labels": {"index": str(number)},
        "annotations": {"volcano.sh/task-index": str(number)},
    }
    return owned(batch(f"p{number}", cpu, volumes=[token], **marks))


def test_replicas_share_their_templates(tmp_path):
    tape = Tape(*map(replica, range(50)))
    assert tape.save(tmp_path / "r", 1).read_text().count('"template"') == 2


def test_a_template_that_was_forgotten_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_TEMPLATES_KEPT", 2)
    file = Tape(node("n"), *(replica(n, cpu) for n, cpu in enumerate("121"))).save(
        tmp_path / "r", 1
    )
    assert file.read_text().count('"template"') == 4
    assert [stay.requests["cpu"] for stay in Replayed(file).outcome.history] == [1000, 2000, 1000]


def test_a_nodes_heartbeats_are_not_written():
    tape = Tape(node("n", annotations={"volcano.sh/node-vgpu-handshake": "0"}))
    tape.change(30, "n", metadata={"annotations": {"volcano.sh/node-vgpu-handshake": "30"}})
    tape.change(60, "n", status={"images": [{"names": ["new"]}]})
    assert not tape.journal.has_news


def test_a_full_disk_leaves_what_came_before_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with Draft(tmp_path / "r.gz") as draft:
        draft.append(b"one\n"), draft.append(b"two\n")
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(UserError, match=r"no space left.*r\.gz\.partial"):
            draft.append(b"three\n")
    assert gzip.decompress(draft.path.read_bytes()) == b"one\ntwo\n"


def test_a_recording_that_never_began_leaves_nothing(tmp_path):
    with Draft(tmp_path / "r"):
        pass
    assert not list(tmp_path.iterdir())


def test_the_documented_role_covers_every_kind():
    rules = documented_rules()
    allowed = {(g, name) for rule in rules for g in rule["apiGroups"] for name in rule["resources"]}
    assert [k for k in READ if not {(k.group, k.plural), (k.group, "*")} & allowed] == []
