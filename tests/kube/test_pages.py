import asyncio
import json

import pytest

from moorage.kube.errors import KubeError
from moorage.kube.pages import read_pages


def page(item, token=""):
    metadata = {"resourceVersion": "7", "continue": token}
    return json.dumps({"metadata": metadata, "items": [item]}).encode()


async def test_the_next_page_is_asked_for_before_this_one_is_taken_in():
    pages, steps = {None: page(1, "b"), "b": page(2, "c"), "c": page(3)}, []

    async def fetch(paging):
        steps.append(paging.get("continue"))
        return pages[steps[-1]]

    assert await read_pages(fetch, steps.clear, lambda item: steps.append(int(bytes(item)))) == "7"
    assert steps == [None, "b", 1, "c", 2, 3]


async def test_a_page_that_fails_ends_the_list_after_the_ones_before_it():
    taken = []

    async def fetch(paging):
        if "continue" in paging:
            raise KubeError("broken")
        return page(1, "b")

    with pytest.raises(KubeError, match="broken"):
        await read_pages(fetch, taken.clear, lambda item: taken.append(bytes(item)))
    assert taken == [b"1"]


async def test_a_list_that_is_given_up_leaves_no_request_behind():
    given_up = asyncio.Event()

    async def fetch(paging):
        if "continue" in paging:
            try:
                await asyncio.Event().wait()
            finally:
                given_up.set()
        return page(1, "b")

    with pytest.raises(ZeroDivisionError):
        await read_pages(fetch, lambda: None, lambda _: 1 / 0)
    await asyncio.wait_for(given_up.wait(), 5)
