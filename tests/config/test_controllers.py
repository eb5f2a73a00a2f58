import re

import pytest
from typer.testing import CliRunner

from moorage import app, cli
from moorage.api import selectors
from moorage.config.controllers import feature_gates
from moorage.controllers.registry import choose
from moorage.errors import UserError
from tests.support.controllers import configuration

WARNINGS = {"podgroup-warnings", "elasticquota-warnings"}


@pytest.mark.parametrize(
    ("section", "names"),
    [
        ({}, {"podgroup", *WARNINGS}),
        ({"scope": "all"}, {"podgroup", "elasticquota", *WARNINGS}),
        ({"run": ["*", "-podgroup"]}, WARNINGS),
        ({"run": ["podgroup", "-podgroup"]}, {"podgroup"}),
        ({"run": []}, set()),
        ({"settings": {"elasticquota": {"scope": "all"}}}, {"podgroup", "elasticquota", *WARNINGS}),
    ],
)
def test_which_controllers_run(section, names):
    assert {each.name for each in choose(configuration(controllers=section).controllers)} == names


def test_a_controllers_own_settings_win():
    own = {"podgroup": {"workers": 9, "labelSelector": "", "scope": "own"}}
    section = {"workers": 2, "labelSelector": "team=a", "scope": "all", "settings": own}
    first, second, *_ = choose(configuration(controllers=section).controllers)
    assert (first.workers, first.selector, first.scope) == (9, (), "own")
    assert (second.workers, second.selector, second.scope) == (2, selectors.parse("team=a"), "all")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"controllers": {"run": ["-podgrop"]}}, 'controllers.run: controller "podgrop" is not'),
        ({"controllers": {"run": ["elasticquota"]}}, "set controllers.scope to all"),
        ({"controllers": {"settings": {"podgroups": {}}}}, 'did you mean "podgroup"?'),
        ({"controllers": {"workers": 0}}, "controllers.workers: must be >= 1"),
        ({"controllers": {"labelSelector": "a b"}}, "controllers: labelSelector: "),
        (
            {"controllers": {"settings": {"podgroup": {"labelSelector": "="}}}},
            "controllers.settings.podgroup: labelSelector: ",
        ),
        ({"featureGates": {"PodGroupRecover": True}}, 'featureGates: feature gate "PodGroupRe'),
    ],
)
def test_a_mistake_names_the_file_and_the_field(document, message):
    with pytest.raises(UserError, match=f"^f: .*{re.escape(message)}"):
        configuration(**document)


def test_a_process_with_nothing_to_do_is_refused():
    with pytest.raises(UserError, match="nothing to run"):
        app.build(configuration(scheduler={"enabled": False}, controllers={"run": []}))


@pytest.fixture
def run_with(monkeypatch):
    def run(*flags):
        started = []
        monkeypatch.setattr(app, "run", lambda settings, file: started.append(settings))
        CliRunner().invoke(cli.app, ["run", *flags], catch_exceptions=False)
        return started[0]

    return run


def test_flags_win_over_the_file(run_with, tmp_path):
    file = tmp_path / "moorage.yaml"
    file.write_text(
        "{apiVersion: moorage/v1, kind: Configuration, featureGates: {AllBeta: false},"
        " controllers: {run: [podgroup-warnings], workers: 7}}"
    )
    alone = run_with(f"--config={file}")
    assert alone.controllers.run == ("podgroup-warnings",)
    assert not feature_gates(alone)["PodGroupRecovery"]
    flags = "--no-scheduler --controllers=-podgroup,elasticquota --controllers=* "
    flags += "--controller-scope=all --feature-gates=PodGroupRecovery=true"
    both = run_with(f"--config={file}", *flags.split())
    assert not both.scheduler.enabled
    assert both.feature_gates == {"AllBeta": False, "PodGroupRecovery": True}
    chosen = {(each.name, each.workers) for each in choose(both.controllers)}
    assert chosen == {(name, 7) for name in ("elasticquota", *WARNINGS)}
    assert run_with("--controllers=").controllers.run == ()


@pytest.mark.parametrize("flag", ["--controllers=x", "--feature-gates=x", "--feature-gates=x=true"])
def test_a_bad_flag_is_named(run_with, flag):
    with pytest.raises(UserError, match=f"^{flag.partition('=')[0]}: "):
        run_with(flag)
