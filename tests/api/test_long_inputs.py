"""Text and selectors of the largest size. A parser that is not linear would hang these."""

import random

import pytest

from moorage.api import selectors
from moorage.api.duration import seconds
from moorage.api.gpu_cards import parse_register
from moorage.api.quantity import nanos
from moorage.api.selectors import Requirement, combine, matches
from moorage.controllers.katalyst.kcc.overlap import common_labels
from moorage.controllers.shoot.distance import name_distance
from moorage.plugins.volcano.devices.numa.machine import parse_cpus

SIZE = 250_000  # as much as annotations may hold


@pytest.mark.parametrize(
    ("parse", "text", "complaint"),
    [
        (seconds, "1" * SIZE, "not a duration"),
        (seconds, "9" * 400 + "s", "not a duration"),
        (nanos, "1" * SIZE + "x", "not a quantity"),
        (selectors.parse, "a," * (SIZE // 2) + "a", "125,001 requirements, over moorage's limit"),
        (selectors.parse, "(" * SIZE, "not a label selector"),
        (selectors.parse, "a" * SIZE, "not a label key"),
        (selectors.parse, "a=" + "b" * SIZE, "not a label value"),
        (parse_cpus, "0-9999," * SIZE, "over moorage's limit of 10,000"),
        (parse_cpus, "0-999999999", "below 10000"),
        (parse_register, "".join(f"{n},1,1,x,t:" for n in range(1025)), "1,025 cards"),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:20],
)
def test_bad_text_gets_a_short_error(parse, text, complaint):
    with pytest.raises(ValueError, match=complaint) as raised:
        parse(text)
    assert len(str(raised.value)) < 600


@pytest.mark.parametrize("seed", range(5))
def test_a_long_selector_matches_what_its_requirements_accept(seed):
    generator, outcomes = random.Random(seed), set()
    padding = (Requirement("other", "NotIn", tuple(map(str, range(50)))),)
    for _ in range(300):
        written = []
        for operator in generator.choices(selectors.NODE_OPERATORS, k=generator.randint(0, 4)):
            count = 2 if "In" in operator else 0 if "Exist" in operator else 1
            values = tuple(generator.sample("123", count))
            written.append(Requirement(generator.choice("ab"), operator, values))
        labels = {key: generator.choice("123x") for key in "abc" if generator.random() < 0.7}
        expected = all(each.accepts(labels.get(each.key)) for each in written)
        assert matches(combine(tuple(written), padding), labels) == expected
        outcomes.add(expected)
    assert outcomes == {True, False}


def test_long_selectors_are_compared_exactly():
    excluded = selectors.parse(f"k notin ({','.join(map(str, range(30_000)))})")
    assert common_labels(excluded, selectors.parse("k>1")) == {"k": "30000"}
    assert common_labels(excluded, selectors.parse("k>5,k<6")) is None


def test_only_the_start_of_a_long_region_is_compared():
    assert name_distance("a" * SIZE, "a" * 128 + "b" * SIZE) == 0
