import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from moorage.sandbox.processes import LOOPBACK, SandboxFailed, Supervisor
from tests.support.waiting import eventually

OWNER = """
import os, signal, time
from moorage.sandbox.processes import Supervisor
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored
supervisor = Supervisor()
shell = supervisor.spawn("shell", ["sh", "-c", "sleep 600 & echo started; wait"], os.environ)
frozen = supervisor.spawn("frozen", ["sleep", "600"], os.environ)
frozen.pause()
while not shell.output():
    time.sleep(0.01)
print(supervisor.folder, flush=True)
time.sleep(600)
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
async def test_nothing_outlives_a_killed_owner(number):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        folder = Path(owner.stdout.readline().decode().strip())
        descendants = psutil.Process(owner.pid).children(recursive=True)
        existed = folder.is_absolute() and folder.is_dir()
        owner.send_signal(number)
    assert existed
    assert len(descendants) == 4  # the guardian, two children and a grandchild
    await eventually(lambda: not any(map(is_alive, descendants)) and not folder.exists())


def test_closing_ends_processes_and_removes_the_private_folder():
    with closing(Supervisor()) as supervisor:
        process = supervisor.spawn("sleep", [sys.executable, "-c", "input"], {})
        sleeper = supervisor.spawn("sleep", ["/bin/sleep", "600"], {})
        assert supervisor.folder.stat().st_mode & 0o777 == 0o700
        assert process.log != sleeper.log
    assert sleeper.returncode == -signal.SIGKILL
    assert not supervisor.folder.exists()


def test_a_failure_quotes_the_log():
    with closing(Supervisor()) as supervisor:
        process = supervisor.spawn("broken", ["/bin/sh", "-c", "echo no luck >&2; exit 3"], {})
        process.wait()
        with pytest.raises(SandboxFailed, match=r"(?s)broken exited with status 3.*no luck"):
            process.check()
        with pytest.raises(SandboxFailed, match="cannot run /no/such/program"):
            supervisor.spawn("absent", ["/no/such/program"], {})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can hold a port for another")
def test_a_reserved_port_is_held_for_a_server_that_reuses_addresses():
    with closing(Supervisor()) as supervisor:
        address = LOOPBACK, supervisor.reserve_port()
        with socket.socket() as other, pytest.raises(OSError, match="in use"):
            other.bind(address)
        with socket.create_server(address) as server:
            assert server.getsockname() == address
