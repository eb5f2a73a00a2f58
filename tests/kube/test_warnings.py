from structlog.testing import capture_logs

from moorage.api.pod import POD
from moorage.kube import warnings
from tests.support.builders import pod


async def test_each_warning_is_logged_once(client, namespace):
    with capture_logs() as lines:
        for number, field in enumerate(["one", "one", "two", "one"]):
            manifest = pod(f"p{number}", namespace=namespace, schedulerName="nobody")
            await client.create(POD, manifest | {f"{field}-{namespace}": 1}, namespace)
    assert [line["warning"] for line in lines] == [
        f'unknown field "{field}-{namespace}"' for field in ("one", "two")
    ]


def test_what_is_remembered_is_bounded():
    with capture_logs() as lines:
        for number in range(3000):
            warnings.note_warning(b'299 - "%d \xff%s"' % (number, b"x" * 5000))
    assert max(len(line["warning"]) for line in lines) <= 1024
    assert warnings._log_once.cache_info().currsize == 1024
