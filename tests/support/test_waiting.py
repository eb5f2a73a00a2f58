import pytest

from moorage.kube.errors import Forbidden, NotFound
from tests.support.waiting import eventually


def failing_once(error):
    errors = [error]

    def condition():
        if errors:
            raise errors.pop()
        return "there"

    return condition


@pytest.mark.parametrize("error", [AssertionError(), NotFound(404)])
async def test_what_is_not_so_yet_is_waited_for_until_the_timeout(error):
    assert await eventually(failing_once(error)) == "there"
    with pytest.raises(type(error)):
        await eventually(failing_once(error), timeout=0)


async def test_any_other_error_ends_the_wait():
    with pytest.raises(Forbidden):
        await eventually(failing_once(Forbidden(403)))
