"""The method of a stage, or of a tier's hook, is called only on a plugin that inherits that."""

import importlib
import inspect
import pkgutil
from typing import get_args

import moorage.custom
import moorage.plugins
from moorage.custom.job_stages import job_plugin
from moorage.custom.source import Source
from moorage.engine.framework import plugin, post_filter
from moorage.engine.framework.plugin import Filter, Plugin
from moorage.plugins.volcano.framework import hooks
from moorage.plugins.volcano.framework.hooks import JobPlugin
from moorage.policy.hooks import Args, JobHook


def plugins_in(*modules):
    return [
        each
        for module in modules
        for each in vars(module).values()
        if inspect.isclass(each) and issubclass(each, Plugin)
        if each.__module__ == module.__name__
    ]


def modules_under(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(each.name) for each in found]


STAGES = list(filter(inspect.isabstract, plugins_in(plugin, post_filter, hooks)))


def never_called(kind):
    """Its methods that belong to a stage, but to none that it inherits."""
    stages = {}
    for stage in STAGES:
        for name in dict(inspect.getmembers(stage, inspect.isfunction)):
            stages.setdefault(name, []).append(stage)
    return [
        name
        for name, owners in stages.items()
        if hasattr(kind, name) and not hasattr(JobPlugin, name) and not name.startswith("_")
        if not issubclass(kind, tuple(owners))
    ]


def test_every_plugin_inherits_the_stages_whose_methods_it_has():
    kinds = plugins_in(*modules_under(moorage.plugins), *modules_under(moorage.custom))
    assert len(kinds) > 50
    assert {kind.__name__: names for kind in kinds if (names := never_called(kind))} == {}


def test_a_method_without_its_stage_is_found():
    class Forgetful(Filter):
        def filter(self, pod, survivors): ...

        def score(self, pod, rows): ...

    assert never_called(Forgetful) == ["score"]


def test_a_users_plugin_inherits_a_stage_for_each_of_its_hooks_and_no_other():
    def stages(*names):
        kind = job_plugin(Source("mine", "mine.py", dict.fromkeys(names), Args))
        assert not inspect.isabstract(kind)
        return {stage for stage in STAGES if issubclass(kind, stage)}

    assert stages() == set()
    assert stages("starving", "filter") == {hooks.JobStarving, Filter}
    names = [*get_args(JobHook), "order", "admit", "filter", "score", "may_evict", "before_bind"]
    each = [stages(name) for name in names]
    assert all(each)
    assert stages(*names) == set().union(*each)
