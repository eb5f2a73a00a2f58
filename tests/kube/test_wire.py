"""What depends on the event loop, on both of those that moorage runs on."""

import asyncio
import gc
import ssl
import weakref

import pytest

from moorage.kube.errors import TimedOut
from tests.kube.support import client_for
from tests.support.waiting import eventually

QUIET_WATCH = {"watch": "true", "fieldSelector": "metadata.name=never-made"}


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    with asyncio.Runner(loop_factory=pytest.importorskip(request.param).new_event_loop) as runner:
        yield runner.run


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


def tls_sessions():
    return weakref.WeakSet(each for each in gc.get_objects() if type(each) is ssl.SSLObject)


@pytest.mark.parametrize("times_out", [False, True], ids=["given up", "timed out"])
def test_a_closed_connection_frees_its_buffers_at_once(sandbox, run, no_collections, times_out):
    async def watch_briefly():
        others = tls_sessions()
        async with client_for(sandbox.kubeconfig) as client:
            stream = await client.stream("/api/v1/namespaces", QUIET_WATCH)
            ours = tls_sessions() - others
            assert len(ours) == 1
            if times_out:
                with pytest.raises(TimedOut):
                    await stream.read(0.01)
            stream.close()
            del stream
            await eventually(lambda: not ours, timeout=5)

    run(watch_briefly())
