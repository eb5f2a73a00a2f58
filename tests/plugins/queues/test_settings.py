import re

import pytest

from moorage.config.load import parse_configuration
from moorage.errors import UserError
from tests.plugins.queues.support import team
from tests.support.builders import GPU


@pytest.mark.parametrize(
    ("queues", "error"),
    [
        ([team("a"), team("a")], 'queues[1].name: "a" is used twice'),
        ([{"name": "a"}], "queues[0]: no pod could use a; give it namespaces"),
        ([team("a", name="a b")], "cannot be the value of the label"),
        ([team("a", namespaces=["x,y"])], '"x,y" is not the name of a namespace'),
        ([team("a", namespaceSelector="a in")], "namespaceSelector:"),
        ([team("a", namespaceSelector={"team": "a"})], "namespaceSelector.team"),
        ([team("a", {"gpu": 8})], '"gpu" is not a resource that pods request'),
        ([team("a", {"GPUs": 8})], f'write it as the nodes do, such as "{GPU}"'),
        ([team("a", {f"requests.{GPU}": 8})], f'write "{GPU}"'),
        ([team("a", limit={"limits.cpu": 8})], 'write "cpu"'),
        ([team("a", limit={f"{GPU}:4": None})], f"limit.{GPU}: has no value; put a space"),
        (
            [team("lab", maxRuntime="1h"), team("a", parent="lab", minRuntime="2h")],
            "queues[1]: minRuntime is above maxRuntime (2h from a, 1h from lab)",
        ),
        ([team("a", {GPU: "lots"})], f"quota.{GPU}"),
        ([team("a", -1)], "is negative"),
        ([team("a", 8, limit={GPU: 6})], f"quota: {GPU} is 2 above the limit"),
        ([team("a", {f"{GPU}@h100": 8})], 'there is no node pool "h100"'),
        ([team("a", parent="lab")], 'queues[0].parent: there is no queue "lab"'),
        ([team("a", parent="b"), team("b", parent="a")], "its parents form a circle"),
        ([team("lab", 4), team("a", 3, parent="lab"), team("b", 3, parent="lab")], "add up to 6"),
        ([team("lab", limit={GPU: 2}), team("a", 3, parent="lab")], "queues[0].limit: the quotas"),
        ([team("a", minRuntime="2h", maxRuntime="1h")], "minRuntime is above maxRuntime"),
        ([team("a", maxRuntime="soon")], "maxRuntime"),
        ([team("a", weight=0)], "weight"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_its_key(queues, error):
    document = {"apiVersion": "moorage/v1", "kind": "Configuration"}
    with pytest.raises(UserError, match=f"^plan.yaml: .*{re.escape(error)}"):
        parse_configuration(document | {"scheduler": {"queues": queues}}, "plan.yaml")
