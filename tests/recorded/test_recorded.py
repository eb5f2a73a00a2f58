"""A change that is not meant to alter a decision or a message alters none."""

import pytest

from tests.recorded import record
from tests.recorded.scenarios import scenarios

SCENARIOS = scenarios(record.SEEDS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_decisions_are_those_recorded(name):
    assert record.digest(record.text_of(SCENARIOS[name])) == record.read()[name], (
        f"Run `python -m tests.recorded --dump DIR --only {name}` before and after your change, "
        "and compare. If the difference is meant, run `python -m tests.recorded --write`."
    )


def test_the_record_lists_the_scenarios():
    assert list(record.read()) == list(SCENARIOS)
