import pytest
from typer.testing import CliRunner

from moorage import app
from moorage.cli import app as cli
from moorage.compat import scheduler_plugins
from moorage.compat.gardener import command as gardener
from moorage.compat.katalyst import command as katalyst
from moorage.compat.kube_scheduler import command as kube_scheduler
from moorage.compat.volcano import command as volcano
from moorage.config.shadow import ShadowSettings
from moorage.errors import UserError
from tests.support.controllers import configuration


def ignore(_warning):
    pass


def of_kube_scheduler(*arguments):
    return kube_scheduler.configure(kube_scheduler.FLAGS.parse(arguments), ignore)[0]


def of_volcano(*arguments):
    return volcano.translate(volcano.FLAGS.parse(arguments), {}, ignore)


@pytest.mark.parametrize(
    ("read", "name"), [(of_kube_scheduler, "default-scheduler"), (of_volcano, "volcano")]
)
def test_a_scheduler_shadows_its_own_names(read, name):
    assert read().shadow == ShadowSettings()
    assert read("--shadow", "--shadow-report=f").shadow == ShadowSettings(True, (name,), "f")
    with pytest.raises(UserError, match="--shadow-report does nothing without --shadow"):
        read("--shadow-report=f")


@pytest.mark.parametrize("program", [katalyst, scheduler_plugins])
def test_a_controller_makes_a_dry_run(program):
    made = [program.translate(program.FLAGS.parse(given), ignore) for given in ([], ["--shadow"])]
    assert [each.dry_run for each in made] == [False, True]


def test_gardener_takes_the_flags(tmp_path, monkeypatch):
    file = tmp_path / "config.yaml"
    file.write_text(
        "apiVersion: scheduler.config.gardener.cloud/v1alpha1\nkind: SchedulerConfiguration\n"
    )
    monkeypatch.setenv("KUBECONFIG", "some")
    flags = gardener.FLAGS.parse([f"--config={file}", "--shadow"])
    assert gardener.configure(flags, ignore).shadow == ShadowSettings(enabled=True)


def test_run_takes_the_flags(monkeypatch):
    started = []
    monkeypatch.setattr(app, "run", lambda settings, file: started.append(settings))
    for more in ([], ["--shadow-scheduler-name=x", "--shadow-report=f"]):
        CliRunner().invoke(cli, ["run", "--shadow", *more], catch_exceptions=False)
    assert [each.shadow for each in started] == [
        ShadowSettings(True),
        ShadowSettings(True, ("x",), "f"),
    ]


@pytest.mark.parametrize(
    ("shadow", "complaint"),
    [
        ({"settleTime": "0s"}, "settleTime must be more than 0"),
        ({"settleTime": "soon"}, "settleTime"),
        ({"schedulerNames": [""]}, r"shadow\.schedulerNames"),
    ],
)
def test_bad_settings_are_named(shadow, complaint):
    with pytest.raises(UserError, match=complaint):
        configuration(shadow=shadow)
