import pytest

from moorage.compat.any_config import load_any_config
from moorage.compat.minimal import without_defaults
from moorage.config.load import parse_configuration
from moorage.files.documents import parse_documents
from moorage.files.writer import dump_yaml
from tests.support.builders import node, pod
from tests.support.world import World


@pytest.fixture
def examples(upstream):
    paths = sorted((upstream / "kube-scheduler" / "examples").iterdir())
    loaded = {p.name: load_any_config(p, print) for p in paths}
    assert len(loaded) >= 10
    return loaded


def test_each_schedules(examples):
    """With no I/O, so neither their kubeconfigs nor their extenders are touched."""
    for name, configuration in examples.items():
        nodes = [node(n, cpu, labels={"foo": "", "region": "a"}) for n, cpu in ["a1", "b8"]]
        world = World(*nodes, **without_defaults(configuration.scheduler))
        names = [profile.scheduler_name for profile in configuration.scheduler.profiles]
        world.apply(*(pod(each, "2", schedulerName=each) for each in names))
        assert world.settle() == dict.fromkeys(names, "b"), name


def test_each_converts_to_a_native_file_that_means_the_same(examples):
    for name, configuration in examples.items():
        (document,) = parse_documents(dump_yaml(without_defaults(configuration)), name)
        assert parse_configuration(document.value, name) == configuration
