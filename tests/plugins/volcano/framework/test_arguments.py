"""Arguments are read leniently: a wrong one is a warning, and keeps its default."""

from typing import Annotated

import pytest
from msgspec.structs import asdict

from moorage.plugins.volcano.framework.arguments import (
    Duration,
    Each,
    TierArgs,
    Weight,
    argument,
    decode_arguments,
    like,
    required,
)


class Inner(TierArgs, frozen=True):
    enable: bool = False


class Args(TierArgs, frozen=True):
    count: int = 3
    factor: float = 1.5
    weight: Weight = argument("my.weight", 2)
    period: Duration = "1m"
    resources: str = ""
    listed: Annotated[dict[str, Weight], Each(1, "resources")] = argument("resources.*", {})
    zones: Annotated[dict[str, str], Each("")] = {}
    inner: Inner = Inner()
    tags: Annotated[tuple[str, ...], like("[a]")] = ()
    queues: Annotated[tuple[str, ...], required("be a list")] = ()


@pytest.mark.parametrize(
    ("values", "changed", "warning"),
    [
        ({"count": -4, "factor": 2}, {"count": -4, "factor": 2.0}, None),
        ({"count": None}, {}, None),
        ({"count": "4"}, {}, '"count" is ignored; write it as a whole number with no quotes'),
        ({"count": True}, {}, '"count" is ignored'),
        ({"count": 2**31}, {}, '"count" is ignored'),
        ({"factor": float("nan")}, {}, '"factor" is ignored; write it as a number'),
        ({"my.weight": -1}, {}, '"my.weight" is negative, so 2 is used'),
        ({"my.wieght": 1}, {}, 'unknown and ignored; did you mean "my.weight"?'),
        ({"Count": 1}, {}, '"Count" is unknown'),
        ({"given": ["count"]}, {}, '"given" is unknown'),
        ({"period": "90s"}, {"period": "90s"}, None),
        ({"period": "90"}, {}, 'period: "90" is not a duration'),
        (
            {"resources": "a, b", "resources.b": 5},
            {"resources": "a, b", "listed": {"a": 1, "b": 5}},
            None,
        ),
        ({"resources.b": 5}, {}, '"resources.b" is unknown'),
        ({"zones": {1: "x", "b": 2}}, {"zones": {"1": "x", "b": ""}}, '"zones.b" is ignored'),
        ({"inner": {"ENABLE": "t"}}, {"inner": Inner(True, given=frozenset(["enable"]))}, None),
        ({"inner": []}, {}, '"inner" is ignored; write it as a map'),
        ({"tags": ["a", 1]}, {}, '"tags" is ignored; write it like [a]'),
    ],
)
def test_reading(values, changed, warning):
    warnings = []
    args = decode_arguments(Args, values, warnings.append)
    assert asdict(args) == asdict(Args(given=args.given)) | changed
    assert len(warnings) == bool(warning)
    assert all(warning in each for each in warnings)


def test_a_limit_that_cannot_be_read_refuses_the_conf():
    with pytest.raises(ValueError, match="queues must be a list"):
        decode_arguments(Args, {"queues": "a"}, pytest.fail)
