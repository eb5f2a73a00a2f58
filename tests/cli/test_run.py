"""`moorage run` as a process, with the mistakes that users make."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from moorage.runtime.election import LEASE
from tests.kube.support import write_kubeconfig
from tests.support.waiting import eventually

RUN = [sys.executable, "-m", "moorage", "run"]
HEAD = "apiVersion: moorage/v1\nkind: Configuration\n"
FILE = ["--config", "file.yaml"]
MISTAKES = {
    "no cluster": ([], "", "no file in KUBECONFIG exists"),
    "missing file": (["--config", "absent.yaml"], "", "absent.yaml: no such file"),
    "other file": (FILE, "kind: Pod", "file.yaml: not a moorage configuration"),
    "wrong key": (FILE, HEAD + "dryrun: true", 'file.yaml: dryrun: unknown key; did you mean "dry'),
    "timings that a flag brings into use": (
        [*FILE, "--leader-elect"],
        HEAD + "leaderElection: {enabled: false, leaseDuration: 5s}",
        "file.yaml: leaderElection: leaseDuration (5s) must be more than renewDeadline",
    ),
    "selector": (["--node-selector", "a in ("], "", '--node-selector: "a in (" is not'),
    "nothing to run": (["--no-scheduler", "--controllers="], "", "nothing to run"),
    "broken kubeconfig": (["--kubeconfig", "file.yaml"], 'token: "hunter2', "file.yaml:1: "),
    "empty kubeconfig": (["--kubeconfig", "file.yaml"], "# none", "file.yaml: has no contexts"),
    "impossible name": (["--kubeconfig", "k" * 300], "", "file name too long"),
    "zero byte": (FILE, HEAD + r'client: {kubeconfig: "a\0b"}', r"a\x00b: no file's name"),
}


def only_line(folder, *arguments):
    environment = os.environ | {"KUBECONFIG": str(folder / "absent")}
    result = subprocess.run(
        [*RUN, *arguments], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stdout) == (1, "")
    [message] = result.stderr.splitlines()
    assert "hunter2" not in message
    return message


def refusal(folder, *arguments):
    message = only_line(folder, *arguments)
    assert message.startswith("moorage: ")
    return message


@pytest.fixture
def port():
    """A loopback port that is ours, and refuses connections until it is told to listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def kubeconfig_for(port, folder):
    server = f"https://me:hunter2@127.0.0.1:{port.getsockname()[1]}"
    return write_kubeconfig(folder / "config", {"server": server}, {"token": "hunter2"})


@pytest.mark.parametrize(("arguments", "text", "expected"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_one_message(tmp_path, arguments, text, expected):
    (tmp_path / "file.yaml").write_text(text)
    assert expected in refusal(tmp_path, *arguments)


@pytest.mark.parametrize(
    ("arguments", "text", "expected"),
    [
        ([], "logging: {format: json}", "no file in KUBECONFIG exists"),
        (["--logging-format=json"], "dryrun: true", "file.yaml: dryrun: unknown key"),
    ],
)
def test_a_json_log_ends_in_json(tmp_path, arguments, text, expected):
    (tmp_path / "file.yaml").write_text(HEAD + text)
    line = json.loads(only_line(tmp_path, *FILE, *arguments))
    assert (list(line), line["level"]) == (["ts", "level", "msg"], "error")
    assert expected in line["msg"]


def test_an_unreachable_cluster_gets_one_message(tmp_path, port):
    message = refusal(tmp_path, "--kubeconfig", kubeconfig_for(port, tmp_path))
    assert "cannot reach the API server at https://127.0.0.1:" in message


def test_ctrl_c_while_connecting_is_a_clean_stop(tmp_path, port):
    port.listen()
    port.settimeout(60)
    command = [*RUN, "--kubeconfig", kubeconfig_for(port, tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, port.accept()[0]:
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, errors) == (0, b"")


async def test_the_lease_is_released_though_the_log_reader_has_gone(
    sandbox, client, namespace, tmp_path
):
    file = tmp_path / "file.yaml"
    file.write_text(
        f"{HEAD}leaderElection: {{leaseNamespace: {namespace}}}\n"
        f"scheduler: {{profiles: [{{schedulerName: {namespace}}}]}}\n"
    )

    async def holders():
        return [lease.holder for lease in await client.list(LEASE, namespace)]

    command = [*RUN, "--config", file, "--kubeconfig", sandbox.kubeconfig]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            await eventually(holders, 60)
            process.stderr.close()
            process.send_signal(signal.SIGINT)
            await eventually(lambda: process.poll() is not None)
        finally:
            process.kill()
    assert (process.returncode, await holders()) == (0, [""])
